import { buildAgents } from './agent.js';

buildAgents();
