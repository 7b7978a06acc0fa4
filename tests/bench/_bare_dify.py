"""graphon alone, on its own threads, with each call answered at once from a recording. It runs in the engine's jail."""

import logging

from graphon.engine_events import NodeRunStartedEvent
from graphon.file.runtime import use_workflow_file_runtime
from worker.serving import serve_copies
from worker.workflows import Conversation


class Recording:
    def __init__(self, replies):
        self.replies = replies

    def ask(self, call, node, **details):
        return self.replies[node].pop(0)


def run_jobs(parent):
    parent.send({"done": None})
    while True:
        job = parent.receive()
        for _ in range(job["rounds"]):
            run = Conversation(Recording({node: [*each] for node, each in job["replies"].items()}), job)
            with use_workflow_file_runtime(run.files):
                inputs = {name: run.files.revived(value) for name, value in job["inputs"].items()}
                events = run._engine(inputs, job["turns"][0]).run()
                ran = {each.node_id for each in events if isinstance(each, NodeRunStartedEvent)}
        parent.send({"done": sorted(ran)})


if __name__ == "__main__":
    logging.disable()
    serve_copies(run_jobs)
