# Unpacks an archive in downloads/ of the build folder. An archive that already lies there is used,
# so that a machine with no network can be given one by hand.
function(download_and_unpack name url sha256)
  set(folder ${CMAKE_BINARY_DIR}/downloads)
  set(archive ${folder}/${name})
  if(NOT EXISTS ${archive})
    message(NOTICE "Downloading ${url}")
    file(DOWNLOAD ${url} ${archive}.part STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
    list(POP_FRONT status code reason)
    if(NOT code EQUAL 0)
      file(REMOVE ${archive}.part)
      message(FATAL_ERROR
        "cannot download ${url}: ${reason}; fetch it on another machine and save it as ${archive}")
    endif()
    file(RENAME ${archive}.part ${archive})
  endif()
  file(SHA256 ${archive} found)
  if(NOT found STREQUAL sha256)
    message(FATAL_ERROR "${archive} has the SHA-256 ${found} and not ${sha256}, so it is damaged "
      "or is another file; delete it and try again")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${folder})
endfunction()
