// Loaded into each n8n process of the lab before n8n itself.
const dns = require('node:dns');
const { isIP } = require('node:net');

// In a container n8n names a process after its host, and the lab's processes share one.
require('node:os').hostname = () => process.env.HOSTNAME;

// Node saves compiled code at a clean exit, which a lab's workers never get.
setTimeout(() => require('node:module').flushCompileCache(), 15_000).unref();

// No name but localhost resolves, so n8n stays off the network.
const { lookup } = dns;
dns.lookup = (name, ...rest) => {
	if (name === 'localhost' || isIP(name)) return lookup(name, ...rest);
	const error = Object.assign(new Error(`getaddrinfo ENOTFOUND ${name}`), { code: 'ENOTFOUND' });
	process.nextTick(rest.at(-1), error);
};
