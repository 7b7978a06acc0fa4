# Dify's node types. settings.py says what lies inside their parameters. A type without `params` is not checked.
name: Dify
dialect: dify

# Dify ignores keys that it does not know.
severity: {unknown-parameter: warning}

format: |-
  Answer with one JSON object, a Dify export:
  {"kind": "app", "version": "0.4.0", "app": {"name": "...", "mode": "workflow"}, "workflow": {"graph": {"nodes": [{"id": "...", "data": {"type": "...", "title": "...", its parameters}}], "edges": [{"source": "node id", "sourceHandle": "source", "target": "node id"}]}}}

notes:
  - Ids and variable names hold only ASCII letters, digits and underscores.
  - A selector is [node id, variable]. In text, write {{#node_id.variable#}}.
  - The mode workflow finishes with end. The mode advanced-chat reads sys.query and replies through answer.
  - sourceHandle is a case_id or "false" after if-else, a class id after question-classifier, and otherwise "source".
  - A node inside an iteration or loop has "parentId" beside its id. No edge enters or leaves the body.
  - A variable from a branch that was not taken is missing. Join branches with variable-aggregator.

operators:
  "=": {means: equal, types: [number, boolean]}
  "≠": {means: not_equal, types: [number, boolean]}
  ">": {means: greater, types: [number]}
  "≥": {means: at_least, types: [number]}
  "<": {means: less, types: [number]}
  "≤": {means: at_most, types: [number]}
  is: {means: equal, types: [string, boolean]}
  is not: {means: not_equal, types: [string, boolean]}
  contains: {means: contains, types: [string, array]}
  not contains: {means: not_contains, types: [string, array]}
  start with: {means: starts_with, types: [string]}
  end with: {means: ends_with, types: [string]}
  in: {means: in, types: [string]}
  not in: {means: not_in, types: [string]}
  all of: {means: contains, types: [array]}
  empty: {means: empty}
  not empty: {means: not_empty}
  "null": {means: empty}
  not null: {means: not_empty}
  exists: {means: not_empty}
  not exists: {means: empty}

nodes:
  start:
    params:
      variables:
        required: false
        about: "[{variable, label, type: text-input|paragraph|select|number|checkbox|file|file-list, required}]"
        schema: {type: array}
    effect: {action: receive}
  end:
    params:
      outputs: &bindings
        about: "[{variable, value_selector}]"
        schema: {type: array}
    effect: {action: end}
  answer:
    params:
      answer: {type: string}
      variables: &free {required: false}
    effect: {action: send}
  llm:
    params:
      model: &model
        about: "{provider, name, mode: chat, completion_params}"
        schema: {type: object}
      prompt_template:
        about: "[{role: system|user|assistant, text}]"
        schema: {type: [array, object]}
      context: {about: "{enabled, variable_selector}", schema: {type: object}}
      prompt_config: *free
      memory: *free
      vision: *free
      variables: *free
      structured_output: *free
      structured_output_enabled: *free
      structured_output_switch_on: *free
      reasoning_format: *free
    outputs: {text: string, reasoning_content: string, usage: object, finish_reason: string, files: "array[file]"}
    effect: {action: generate}
  code:
    about: The code defines main, whose arguments are the variables, and returns a dict of exactly the outputs.
    params:
      variables: *bindings
      code_language: {enum: [python3, javascript]}
      code: {type: string}
      outputs:
        about: "{name: {type}}"
        schema: {type: [object, array]}
      dependencies: *free
  template-transform:
    params:
      variables: *bindings
      template: {type: string, about: Jinja}
    outputs: {output: string}
  if-else:
    params:
      cases:
        required: false
        about: "[{case_id, logical_operator: and|or, conditions: [{variable_selector, comparison_operator, value: text}]}]"
        schema: {type: array}
      conditions: *free
      logical_operator: *free
    outputs: {result: boolean, selected_case_id: string}
    effect: {action: condition}
  question-classifier:
    params:
      model: *model
      query_variable_selector: &selector {type: array, about: selector}
      classes:
        about: "[{id, name}]"
        schema: {type: array}
      instruction: &optional_text {type: string, required: false}
      instructions: *free
      topics: *free
      memory: *free
      vision: *free
    outputs: {class_name: string, class_id: string, class_label: string, usage: object}
    effect: {action: condition}
  parameter-extractor:
    params:
      model: *model
      query: *selector
      parameters:
        about: "[{name, type, description, required}], each an output"
        schema: {type: array}
      reasoning_mode: {enum: [prompt, function_call]}
      instruction: *optional_text
      memory: *free
      vision: *free
      variables: *free
    outputs: {__is_success: number, __reason: string, __usage: object}
    effect: {action: generate}
  http-request:
    params:
      method: {enum: [get, post, put, patch, delete, head, options, GET, POST, PUT, PATCH, DELETE, HEAD, OPTIONS]}
      url: {type: string, schema: {type: string, minLength: 1}}
      authorization:
        about: "{type: no-auth}"
        schema: {type: object}
      headers: {type: string}
      params: {type: string}
      body: {type: object, required: false, about: "{type: none|json|raw-text, data: [{type: text, value}]}"}
      timeout: *free
      ssl_verify: *free
      variables: *free
    outputs: {body: string, status_code: number, headers: object, files: "array[file]"}
    effect: {action: write}
  tool:
    params:
      provider_id: {type: string}
      provider_type: {enum: [builtin, plugin, workflow, api, app, dataset-retrieval, mcp]}
      provider_name: {type: string}
      tool_name: {type: string}
      tool_label: {type: string}
      tool_configurations: {type: object}
      tool_parameters: {type: object, about: "{name: {type: mixed|variable|constant, value}}"}
      tool_description: *free
      tool_node_version: *free
      output_schema: *free
      paramSchemas: *free
      params: *free
      is_team_authorization: *free
      credential_id: *free
      plugin_id: *free
      plugin_unique_identifier: *free
      provider_icon: *free
      meta: *free
    outputs: {text: string, files: "array[file]", json: "array[object]"}
    effect: {action: write}
  agent:
    params:
      agent_strategy_provider_name: {type: string}
      agent_strategy_name: {type: string}
      agent_parameters: {type: object, about: "{name: {type: constant|variable, value}}"}
      agent_strategy_label: *free
      output_schema: *free
      plugin_unique_identifier: *free
      tool_node_version: *free
      memory: *free
      meta: *free
    outputs: {text: string, files: "array[file]", json: "array[object]", usage: object}
    effect: {action: write}
  knowledge-retrieval:
    params:
      query_variable_selector: *selector
      dataset_ids: {type: array}
      retrieval_mode: {enum: [single, multiple]}
      single_retrieval_config: *free
      multiple_retrieval_config: *free
      query_attachment_selector: *free
      metadata_filtering_mode: *free
      metadata_filtering_conditions: *free
      metadata_model_config: *free
      vision: *free
    outputs: {result: "array[object]"}
    effect: {action: fetch}
  document-extractor:
    params:
      variable_selector: *selector
      is_array_file: *free
    outputs: {text: string}
  list-operator:
    params:
      variable: *selector
      filter_by: {type: object, about: "{enabled, conditions: [{key, comparison_operator, value}]}"}
      order_by: {type: object, about: "{enabled, key, value: asc|desc}"}
      limit: {type: object, about: "{enabled, size}"}
      extract_by: *free
      var_type: *free
      item_var_type: *free
    outputs: {result: array, first_record: any, last_record: any}
  variable-aggregator:
    about: Its output is the first of the variables that is set.
    params:
      variables: {type: array, about: selectors}
      output_type: {type: string}
      advanced_settings: *free
  iteration:
    about: item and index exist inside it, and output after it.
    params:
      iterator_selector: *selector
      output_selector: *selector
      start_node_id: {type: string, about: its iteration-start}
      output_type: *free
      iterator_input_type: *free
      startNodeType: *free
      is_parallel: *free
      parallel_nums: *free
      error_handle_mode: *free
      flatten_output: *free
    outputs: {output: array, item: any, index: number}
    effect: {action: loop}
  loop:
    params:
      start_node_id: {type: string, about: its loop-start}
      loop_count: {type: number}
      break_conditions: {type: array, about: conditions as in if-else}
      logical_operator: {enum: [and, or]}
      loop_variables: {type: array, required: false, about: "[{label, var_type, value_type: constant|variable, value}]"}
      error_handle_mode: *free
      outputs: *free
    outputs: {loop_round: number}
    effect: {action: loop}
  assigner:
    about: Writes conversation and loop variables. Give it "version" "2".
    params:
      items: {type: array, required: false, about: "[{variable_selector, operation, input_type: variable|constant, value}]"}
      assigned_variable_selector: *free
      input_variable_selector: *free
      write_mode: *free
    effect: {action: write}
  iteration-start: {}
  loop-start: {}
  loop-end: {}
  trigger-webhook: &trigger {effect: {action: receive}}
  trigger-schedule: *trigger
  trigger-plugin: *trigger
  datasource: *trigger
  knowledge-index: {effect: {action: write}}

examples:
  simple:
    request: Take a text and return a one-line summary.
    workflow:
      kind: app
      version: "0.4.0"
      app: {name: Summary, mode: workflow}
      workflow:
        graph:
          nodes:
            - id: start
              data: {type: start, title: Start, variables: [{variable: text, label: Text, type: paragraph, required: true}]}
            - id: summarize
              data:
                type: llm
                title: Summarize
                model: {provider: openai, name: gpt-4o-mini, mode: chat, completion_params: {}}
                context: {enabled: false, variable_selector: []}
                prompt_template: [{role: user, text: "Summarize in one line: {{#start.text#}}"}]
            - id: finish
              data: {type: end, title: Finish, outputs: [{variable: summary, value_selector: [summarize, text]}]}
          edges:
            - {source: start, sourceHandle: source, target: summarize}
            - {source: summarize, sourceHandle: source, target: finish}
