import type { Spec } from '../contract/spec.js';
import { variableValue } from './variables.js';

const MODEL_PROVIDERS = `AI21 AI_GATEWAY ANTHROPIC AZURE_OPENAI AWS_BEARER CEREBRAS CLAUDE COHERE COPILOT DASHSCOPE DEEPINFRA
  DEEPSEEK FIREWORKS GEMINI GLM GOOGLE GROK GROQ HELICONE HF HUGGINGFACE KILOCODE KIMI LITELLM LLM MINIMAX MISTRAL MOONSHOT
  NOUS NVIDIA OLLAMA OPENAI OPENCODE OPENROUTER PERPLEXITY QWEN REPLICATE TOGETHER XAI ZAI Z_AI`;
const CHAT_PLATFORMS = `BLUEBUBBLES DINGTALK DISCORD EMAIL FEISHU GATEWAY HASS HERMES LINE MATRIX MATTERMOST SIGNAL SLACK TEAMS
  TELEGRAM TWILIO WECOM WEIXIN WHATSAPP`;
/** Each of these keys opens every other sandbox. */
const SANDBOX_SERVERS = 'DAYTONA MODAL E2B SANDKEEPER';
const VENDORS = `${MODEL_PROVIDERS} ${CHAT_PLATFORMS} ${SANDBOX_SERVERS}`.split(/\s+/).join('|');
const HOST_CREDENTIAL = new RegExp(
  `^(${VENDORS})_(\\w*_)?(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)S?(_\\w*)?$|BOT_TOKEN$`,
  'i',
);

/** The names in `passthroughEnv` that are the host's own credentials. */
export function withheldNames(spec: Spec): string[] {
  return spec.passthroughEnv.filter((name) => HOST_CREDENTIAL.test(name) && !spec.forwardEnv.includes(name));
}

export function forwardedNames(spec: Spec): string[] {
  return [...spec.forwardEnv, ...spec.passthroughEnv.filter((name) => !HOST_CREDENTIAL.test(name))];
}

export function forwardedValues(
  names: readonly string[],
  hostEnv: Readonly<Record<string, unknown>>,
): Record<string, string> {
  const present = names.filter((name) => Object.hasOwn(hostEnv, name) && (hostEnv[name] ?? '') !== '');
  return Object.fromEntries(present.map((name) => [name, variableValue(hostEnv[name], `hostEnv.${name}`)]));
}
