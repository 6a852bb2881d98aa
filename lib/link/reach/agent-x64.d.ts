/** Written by lib/build/agent.js: the program, gzipped, in base64. */
declare const agent: string;
export default agent;
