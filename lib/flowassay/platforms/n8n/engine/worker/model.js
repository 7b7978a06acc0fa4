// The language model that stands in for every provider's. n8n's chains, parsers and agents run on it unchanged.
const { BaseChatModel } = require("@langchain/core/language_models/chat_models");
const { AIMessage } = require("@langchain/core/messages");
const { convertToOpenAITool } = require("@langchain/core/utils/function_calling");
const { ask } = require("./state");

class StandInModel extends BaseChatModel {
  lc_namespace = ["langchain", "chat_models", "stand_in"];

  _llmType() {
    return "stand-in";
  }

  bindTools(tools) {
    return this.withConfig({ tools: tools.map((tool) => convertToOpenAITool(tool)) });
  }

  async _generate(given, { tools = [] }) {
    const messages = given.map((message) => ({ role: message.type, content: message.content }));
    const { error, text, calls } = await ask("model", { messages, tools });
    if (error) throw new Error(error);
    return { generations: [{ text, message: new AIMessage({ content: text, tool_calls: calls }) }] };
  }
}

module.exports = { StandInModel };
