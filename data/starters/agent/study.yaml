name: my-agents
kind: agent
# Each case is data: its request, its tools and tables, and what is expected.
cases: cases.jsonl
# Remove this line to use every case.
subset: {size: 12, by: [scenario, family]}
repeats: 10
concurrency: 4
# Seconds for each turn. The default of 15 suits hosted models.
time_limit: 120
# These two are served by Ollama: `ollama pull qwen2.5:7b` and `ollama pull llama3.1:8b`.
# For a hosted model, set its key (such as OPENAI_API_KEY) and write  mini: {model: openai/gpt-4o-mini}
# For an agent of your own, write  mine: {agent: my_agent.py:agent}
arms:
  qwen: {model: "openai/qwen2.5:7b", api_base: "http://127.0.0.1:11434/v1"}
  llama: {model: "openai/llama3.1:8b", api_base: "http://127.0.0.1:11434/v1"}
