import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

// scripts/lint-cdk runs it from the repository's root, so that it covers the example and the tests' apps too.
export default defineConfig(
  { ignores: ['cdk/build-*', '.tools', '.local', 'dist', 'target'] },
  js.configs.recommended,
  {
    files: ['**/*.js'],
    languageOptions: {
      sourceType: 'commonjs',
      globals: { __dirname: 'readonly', console: 'readonly', process: 'readonly' },
    },
  },
  { files: ['**/*.ts'], extends: [typescript.configs.recommended] },
  {
    files: ['cdk/src/**/*.ts'],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
  },
);
