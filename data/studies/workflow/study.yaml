# All 120 tasks. Replace the arms with the models that you want to compare.
name: workflow-benchmark
kind: workflow
about: The tasks, their references and their tests are model-written.
cases: cases.jsonl
repeats: 3
concurrency: 4
arms:
  qwen2.5-7b: {model: "openai/qwen2.5:7b", api_base: "http://127.0.0.1:11434/v1"}
  llama3.1-8b: {model: "openai/llama3.1:8b", api_base: "http://127.0.0.1:11434/v1"}
