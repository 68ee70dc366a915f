"""A notebook's user, through jupyter_client: reads steps as JSON lines, and prints what happens."""

import json
import sys
import threading

from jupyter_client.manager import KernelManager


def tell(**event):
    sys.stdout.write(json.dumps(event) + "\n")
    sys.stdout.flush()


def show(message):
    content = message["content"]
    if message["msg_type"] == "stream":
        tell(**{content["name"]: content["text"]})


def run_cell(client, code, **options):
    reply = client.execute_interactive(code, output_hook=show, **options)["content"]
    tell(status=reply["status"], error=f"{reply.get('ename')}: {reply.get('evalue')}")


manager = KernelManager(kernel_name=sys.argv[1], ip="127.0.0.1")
manager.start_kernel(stdout=sys.stderr)
client = manager.client()
client.start_channels()
client.wait_for_ready(timeout=120)
tell(status="ready")
for line in sys.stdin:
    step = json.loads(line)
    if "code" in step:
        threading.Thread(target=run_cell, args=[client], kwargs=step, daemon=True).start()
    elif step["do"] == "interrupt":
        manager.interrupt_kernel()
    elif step["do"] == "shutdown":
        manager.shutdown_kernel()
        tell(status="ready")
    else:
        if step["do"] == "restart":
            manager.restart_kernel()
        client.wait_for_ready(timeout=120)
        tell(status="ready")
