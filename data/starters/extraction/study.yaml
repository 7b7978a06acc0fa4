name: my-records
kind: extraction
# A spreadsheet (CSV or xlsx) with id, input, and expected.FIELD for each field to grade. Other columns are tags.
cases: cases.csv
# The system prompt. The schema is added after it.
prompt: prompt.md
schema: schema.json
repeats: 3
concurrency: 4
# This model is served by Ollama: `ollama pull qwen2.5:7b`.
# For a hosted model, set its key (such as OPENAI_API_KEY) and write  plain: &plain {model: openai/gpt-4o-mini}
arms:
  plain: &plain {model: "openai/qwen2.5:7b", api_base: "http://127.0.0.1:11434/v1"}
  constrained: {<<: *plain, constrained: true}
  repaired: {<<: *plain, repairs: 2}
