"""What each memory keeps of the agent suite's conversations, with a real embedding model on loopback.

It needs onnxruntime, and downloads all-MiniLM-L6-v2 (90 MB) from Hugging Face.
"""

import asyncio
import json
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import flowassay
from agents import CASES
from scripted import Raw, ScriptedServer

MODEL = "Xenova/all-MiniLM-L6-v2"


def embedder():
    """Load the model as a function from texts to their mean-pooled vectors and their number of tokens."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()

    def embed(texts):
        encoded = tokenizer.encode_batch(texts)
        ids, mask = (
            np.array([each.ids for each in encoded]),
            np.array([each.attention_mask for each in encoded]),
        )
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return (session.run(None, inputs)[0] * mask[..., None]).sum(1).tolist(), int(mask.sum())

    return embed


def embeddings(vectors, tokens):
    data = [{"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(vectors)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return Raw({"object": "list", "model": "m", "data": data, "usage": usage})


def is_shown(case, messages):
    """Tell whether the fact that the last question asks for is among the messages."""
    facts = [*case.get("mentions", ()), *(value["any_of"][0] for value in case.get("values", {}).values())]
    return all(fact in json.dumps(messages) for fact in facts)


def main():
    if not find_spec("onnxruntime"):
        print("Skipped: it needs `pip install onnxruntime`.")
        return
    cases, embed = {case["id"]: case for case in CASES if case["family"] == "memory"}, embedder()
    with ScriptedServer() as server, tempfile.TemporaryDirectory() as name:
        server.reply = lambda request: (
            embeddings(*embed(request["input"])) if "input" in request else "Noted."
        )
        arms = {memory: server.arm(memory=memory) for memory in ("last", "facts", "vector")}
        arms["vector"]["embedding"] = server.arm("minilm")
        folder = Path(name)
        (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases.values())))
        study = {"kind": "agent", "cases": "cases.jsonl", "repeats": 1, "arms": arms}
        (folder / "study.yaml").write_text(json.dumps(study))
        sampling = flowassay.sample(
            flowassay.load_study(folder / "study.yaml"), folder / "run", progress=False
        )
        assert not asyncio.run(sampling).missing
        trials = flowassay.load(folder / "run").run.trials
    for arm in arms:
        for language in ("en", "zh"):
            own = [each for each in trials if each.arm == arm and cases[each.case]["language"] == language]
            shown = sum(is_shown(cases[each.case], each.steps[-1].request["messages"]) for each in own)
            print(f"{arm}, {language}: the fact is shown at the last question in {shown} of {len(own)} cases")
