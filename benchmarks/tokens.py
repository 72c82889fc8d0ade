"""A dry run's estimate of input tokens, against OpenAI's tokenizer on the same requests.

Run: python -m benchmarks.tokens [LABEL_FILE ...]
"""

import json
import sys

import tiktoken

import mlflow_judgekit as jk
from mlflow_judgekit.calling.stock import ChatPrompt
from mlflow_judgekit.core.models import EXAMPLE_MODEL
from mlflow_judgekit.study.plan.tokens import tokens_in

SHIPPED = ("refund_en.csv", "refund_ja.csv", "escalation_en.jsonl", "escalation_ja.jsonl")


def main():
    encoding = tiktoken.get_encoding("o200k_base")
    prompt = ChatPrompt(jk.policy_judge("any", rules=["Be accurate."], model=EXAMPLE_MODEL))
    for path in [*map(jk.example_path, SHIPPED), *sys.argv[1:]]:
        requests = []
        for case in jk.read_labels(path):
            sent = prompt.payload({"inputs": case.inputs, "outputs": case.outputs}, structured=True)
            texts = [message["content"] for message in sent["messages"]]
            requests.append("".join([*texts, json.dumps(sent["response_format"])]))
        counted = sum(len(encoding.encode_ordinary(request)) for request in requests)
        print(f"{path}: {sum(map(tokens_in, requests)) / counted:.2f} of {counted:,} tokens")


if __name__ == "__main__":
    main()
