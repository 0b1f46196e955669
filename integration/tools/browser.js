// Headless Chromium for the screenshot tools. It can reach nothing but loopback.
'use strict';
const fs = require('fs'), path = require('path');
const oracles = require('./oracles');

exports.launch = () => {
  const { chromium } = require(path.join(oracles, 'node/node_modules/playwright-core'));
  const executablePath = process.env.CHROMIUM ||
    process.env.PATH.split(path.delimiter).map(p => path.join(p, 'chromium')).find(fs.existsSync);
  if (!executablePath) throw new Error('no chromium on PATH: run install-screenshots');
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic',
    '--disable-background-networking', '--disable-component-update', '--disable-sync',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'] });
};
