// A batch script and its #SBATCH lines.
#pragma once

#include "lookalike/flags.h"

namespace gl::lookalike {

/// The text as it is to be run: without a byte order mark, or the line ends of Windows.
Result<std::string> clean_script(std::string text, std::string_view name);

/// Reads the file, or standard input if there is no path.
Result<std::string> read_script(const std::optional<std::string>& path);

/// The flags of the #SBATCH lines that come before the script's first command.
Result<Given> read_directives(std::string_view script, const Syntax& syntax);

}  // namespace gl::lookalike
