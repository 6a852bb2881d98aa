// All that the supervisor takes from here. It is loaded only for a sandbox that has a project, a build or a setup.
export { apply } from './apply.js';
export { applyToBranch } from './branch.js';
export { diff } from './diff.js';
export { Scratch } from './git/scratch.js';
export { checkProject } from './host/listing.js';
export { Source } from './host/source.js';
export { buildImage, isOutdated } from './image/build.js';
export { readRecipe } from './image/read-recipe.js';
export { sync } from './sync.js';
export { copyProject, isCopyOf } from './transfer/copy.js';
export { readNote, storeNote } from './transfer/note.js';
export { Remote } from './transfer/remote.js';
