// The folder that the installers fill.
'use strict';
const os = require('os'), path = require('path');

module.exports = path.resolve(process.env.ORACLES_DIR || path.join(os.homedir(), '.cache/trace-oracles'));
