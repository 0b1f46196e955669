// Headless Chromium for the tests and the screenshot tools. It can reach nothing but loopback.
'use strict';
const fs = require('fs'), path = require('path');
const oracles = require('./oracles');

const types = { '.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css', '.wasm': 'application/wasm' };

// Answers a request for a file of the Perfetto UI. Our copy's security policy lets it fetch from
// any local port, which the real site's does not, so that is taken out.
exports.serveUi = (req, res) => {
  const name = new URL(req.url, 'http://localhost').pathname.replace(/\/$/, '/index.html');
  res.setHeader('Content-Type', types[path.extname(name)] || 'application/octet-stream');
  fs.readFile(path.join(oracles, 'perfetto-ui', name), (error, content) => {
    if (error) return res.writeHead(404).end();
    res.end(name.endsWith('frontend_bundle.js') ? String(content).replace('"http://127.0.0.1:*",', '') : content);
  });
};

// `routes` are Chromium's rules, such as `MAP name:443 127.0.0.1:8443`; `flags` are further flags.
exports.launch = ({ routes = ['EXCLUDE 127.0.0.1'], flags = [] } = {}) => {
  const { chromium } = require(path.join(oracles, 'node/node_modules/playwright-core'));
  const executablePath = process.env.CHROMIUM ||
    process.env.PATH.split(path.delimiter).map(p => path.join(p, 'chromium')).find(fs.existsSync);
  if (!executablePath) throw new Error('no chromium on PATH: run install-browser');
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic',
    '--disable-background-networking', '--disable-component-update', '--disable-sync',
    '--no-proxy-server', `--host-resolver-rules=${[...routes, 'MAP * ~NOTFOUND']}`, ...flags] });
};
