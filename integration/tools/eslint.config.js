'use strict';
const { configs } = require('@eslint/js');
const globals = require('globals');

module.exports = [{
  // The second pattern is for scripts, which have no extension.
  files: ['**/*.js', '**/+([a-z-])'],
  rules: configs.recommended.rules,
  languageOptions: { sourceType: 'commonjs', globals: globals.node },
}];
