import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { linkedProject } from './manual.js';

export function typeErrors(files, more) {
  const settings = {
    strict: true,
    noEmit: true,
    target: 'ES2023',
    lib: ['ES2023', 'ESNext.Disposable'],
    module: 'NodeNext',
    ...more,
  };
  const { options } = ts.convertCompilerOptionsFromJson(settings, '.');
  const host = ts.createCompilerHost(options);
  host.getCurrentDirectory = () => dirname(files[0]);
  const program = ts.createProgram(files, options, host);
  const describeError = ({ file, messageText }) =>
    `${file?.fileName}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
  // Checking Node's and TypeScript's own declarations would take most of the time.
  const ours = program.getSourceFiles().filter(({ fileName }) => !/\/node_modules\/(?!sandkeeper\/)/.test(fileName));
  return [
    ...program.getOptionsDiagnostics(),
    ...program.getGlobalDiagnostics(),
    ...ours.flatMap((file) => [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)]),
  ].map(describeError);
}

export function typeErrorsOfSamples(samples) {
  const project = linkedProject();
  const files = samples.map(({ page, code }, index) => {
    const file = join(project, `${page.replace(/\W/g, '-')}-${index}.ts`);
    writeFileSync(file, `${code}\nexport {};`);
    return file;
  });
  // The reader's own, of whichever framework.
  writeFileSync(join(project, 'model.d.ts'), 'export const model: never;');
  return typeErrors(files, { skipLibCheck: true }).filter((error) => error.startsWith(project));
}
