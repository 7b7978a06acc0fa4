# The study behind data/recorded/agents, sized for under an hour on one CPU core.
name: Can tiny local models act as agents?
kind: agent
about: >-
  The models are tiny (SmolLM3 3B without its reasoning mode, and SmolLM2 1.7B). They were quantized to 4 bits, and
  answered one request at a time on one CPU core. The cases come from model-written templates.
cases: cases.jsonl
subset: {size: 30, by: [scenario, family, language]}
repeats: 2
max_tokens: 200
time_limit: 600
concurrency: 1
arms:
  smollm3-3b: &large {model: openai/smollm3-3b, api_base: "http://127.0.0.1:8081/v1", tool_calls: json, rounds: 6}
  smollm2-1.7b: {<<: *large, model: openai/smollm2-1.7b, api_base: "http://127.0.0.1:8082/v1"}
