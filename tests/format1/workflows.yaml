name: workflows
kind: workflow
cases: requests.jsonl
prompt: prompt.md
repeats: 1
arms:
  a: {model: openai/m}
