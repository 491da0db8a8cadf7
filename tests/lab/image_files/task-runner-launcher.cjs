#!/usr/local/bin/node
// A stand-in for n8n's launcher. It keeps one real JavaScript runner connected to the broker.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { existsSync, readFileSync } = require('node:fs');
const { createServer } = require('node:http');
const { setTimeout: sleep } = require('node:timers/promises');

const RUNNER_ARGUMENTS = [
	'--disallow-code-generation-from-strings',
	'--disable-proto=delete',
	'--require=/usr/local/lib/flush-compile-cache.cjs',
	'/usr/local/lib/node_modules/@n8n/task-runner/dist/start.js',
];
// The official launcher also withholds the rest of the container's environment.
const INHERITED_VARIABLES = [
	'PATH',
	'HOME',
	'GENERIC_TIMEZONE',
	'NODE_OPTIONS',
	'N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT',
	'N8N_RUNNERS_MAX_CONCURRENCY',
	'N8N_RUNNERS_TASK_TIMEOUT',
];
const CONFIG_PATH = '/etc/n8n-task-runners.json';
const config = existsSync(CONFIG_PATH)
	? JSON.parse(readFileSync(CONFIG_PATH))['task-runners'][0]
	: {
			'allowed-env': INHERITED_VARIABLES,
			'env-overrides': { NODE_FUNCTION_ALLOW_BUILTIN: 'crypto', NODE_FUNCTION_ALLOW_EXTERNAL: 'moment' },
		};
const brokerUri = process.env.N8N_RUNNERS_TASK_BROKER_URI ?? 'http://127.0.0.1:5679';
const authToken = process.env.N8N_RUNNERS_AUTH_TOKEN;
let runner;
let isStopping = false;

async function fetchGrantToken() {
	const response = await fetch(`${brokerUri}/runners/auth`, {
		method: 'POST',
		headers: { 'Content-Type': 'application/json' },
		body: JSON.stringify({ token: authToken }),
		signal: AbortSignal.timeout(5000),
	});
	if (!response.ok) throw new Error(`status ${response.status}`);
	return (await response.json()).data.token;
}

async function runUntilExit(grantToken) {
	const env = {
		...Object.fromEntries(config['allowed-env'].map((name) => [name, process.env[name]])),
		NODE_COMPILE_CACHE: '/var/cache/node',
		...config['env-overrides'],
		N8N_RUNNERS_GRANT_TOKEN: grantToken,
		N8N_RUNNERS_TASK_BROKER_URI: brokerUri,
	};
	runner = spawn(process.execPath, RUNNER_ARGUMENTS, { env, stdio: 'inherit' });
	await once(runner, 'exit');
	runner = undefined;
}

async function superviseRunner() {
	let previousMessage;
	while (!isStopping) {
		try {
			await runUntilExit(await fetchGrantToken());
			previousMessage = undefined;
		} catch ({ message }) {
			if (message !== previousMessage) console.error(`No grant token from ${brokerUri}: ${message}`);
			previousMessage = message;
			await sleep(1000);
		}
	}
	process.exit(0);
}

if (!authToken) {
	console.error('N8N_RUNNERS_AUTH_TOKEN is required');
	process.exit(1);
}
for (const signal of ['SIGINT', 'SIGTERM']) {
	process.on(signal, () => {
		isStopping = true;
		if (!runner) process.exit(0);
		runner.kill(signal);
	});
}
createServer((_, response) => response.end('{"status":"ok"}')).listen(5680);
superviseRunner();
