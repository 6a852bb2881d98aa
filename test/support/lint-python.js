// lint-python.js [--write]. ruff on all tracked Python, and mypy on that of lib/.
import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { pythonPrograms } from '../../fixtures/python.js';

const programs = pythonPrograms('python-linters', ['ruff==0.17.8', 'mypy==2.5.0']);
const listed = execFileSync('git', ['ls-files', '-z', '*.py', '*.pyi'], { encoding: 'utf8' });
const files = listed.split('\0').filter(Boolean);
const source = files.filter((path) => path.startsWith('lib/') && path.endsWith('.py'));
const writes = process.argv.includes('--write');

function check(program, args, paths) {
  if (paths.length === 0) return;
  const { status } = spawnSync(join(programs, program), [...args, ...paths], { stdio: 'inherit' });
  if (status !== 0) process.exitCode = 1;
}

check('ruff', ['format', '--no-cache', ...(writes ? [] : ['--diff'])], files);
check('ruff', ['check', '--no-cache', ...(writes ? ['--fix'] : [])], files);
check('mypy', ['--strict', '--cache-dir=/dev/null'], source);
