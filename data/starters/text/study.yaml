name: my-labels
kind: text
# A spreadsheet (CSV or xlsx) with id, input and expected. Other columns are tags. These cases are model-written.
cases: cases.csv
# The answer is one of these. Write `choices: expected` to take them from the cases, or none for short answers.
choices:
  billing: charges, invoices and refunds
  delivery: where an order is, and how it arrived
  account: signing in, and personal details
  fault: a product that does not work
repeats: 3
concurrency: 4
# This model is served by Ollama: `ollama pull qwen2.5:7b`.
# For a hosted model, set its key (such as OPENAI_API_KEY) and write  plain: &plain {model: openai/gpt-4o-mini}
arms:
  plain: &plain {model: "openai/qwen2.5:7b", api_base: "http://127.0.0.1:11434/v1"}
  constrained: {<<: *plain, constrained: true}
  repaired: {<<: *plain, repairs: 1}
