# The 120 workflow tasks, on n8n itself. It needs `flowassay engine install n8n`.
# Replace the arms with the models that you want to compare.
name: n8n-benchmark
kind: workflow
platform: n8n
about: The tasks, their references and their tests are model-written.
cases: cases.jsonl
prompt: prompt.md
repeats: 3
concurrency: 4
arms:
  qwen2.5-7b: {model: "openai/qwen2.5:7b", api_base: "http://127.0.0.1:11434/v1"}
  llama3.1-8b: {model: "openai/llama3.1:8b", api_base: "http://127.0.0.1:11434/v1"}
