// Node saves compiled code at a clean exit, which a killed container never gets.
setTimeout(() => require('node:module').flushCompileCache(), 15_000).unref();
