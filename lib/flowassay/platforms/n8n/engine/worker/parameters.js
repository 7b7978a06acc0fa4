// The parameters of the nodes that a test does not really run: its trigger, and those that a fixture replaces.
const { ExecuteContext } = require("n8n-core");
const { NodeHelpers } = require("n8n-workflow");
const { nodeTypes } = require("./nodes");

/** Give the parameters that apply, with their defaults. Those of a type that is not installed stay as exported. */
function inForce(node) {
  const { description } = nodeTypes.getByNameAndVersion(node.type, node.typeVersion);
  if (!description.properties.length) return node.parameters;
  return NodeHelpers.getNodeParameters(description.properties, node.parameters, true, false, node, description);
}

/** Work out a node's parameters for each item of a step. One that cannot be worked out stays as written. */
function resolved(workflow, exported, step, { additionalData, mode, runExecutionData }) {
  const node = { ...step.node, parameters: inForce(exported) };
  const items = (step.data.main?.[0] ?? []).slice(0, node.executeOnce ? 1 : undefined);
  const run = runExecutionData.resultData.runData[node.name]?.length ?? 0;
  const surroundings = [workflow, node, additionalData, mode, runExecutionData];
  const context = new ExecuteContext(...surroundings, run, items, step.data, step, []);
  const value = (name, index) => {
    try {
      return context.getNodeParameter(name, index);
    } catch {
      return node.parameters[name];
    }
  };
  const names = Object.keys(node.parameters);
  return items.map((_, index) => Object.fromEntries(names.map((name) => [name, value(name, index)])));
}

module.exports = { inForce, resolved };
