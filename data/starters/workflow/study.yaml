name: my-workflows
kind: workflow
# Your platform's node types. The prompt, the schema and the checks all come from this file.
catalogue: catalogue.yaml
# A task needs only an id and an input. With a reference and tests, each answer is also run.
cases: cases.jsonl
# Remove this line to use every case.
subset: {size: 10, by: [scenario, difficulty]}
repeats: 3
concurrency: 4
# These two are served by Ollama: `ollama pull qwen2.5:7b` and `ollama pull llama3.1:8b`.
# For a hosted model, set its key (such as OPENAI_API_KEY) and write  mini: {model: openai/gpt-4o-mini}
arms:
  qwen: {model: "openai/qwen2.5:7b", api_base: "http://127.0.0.1:11434/v1"}
  llama: {model: "openai/llama3.1:8b", api_base: "http://127.0.0.1:11434/v1"}
