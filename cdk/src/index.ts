export * from './addons';
export * from './chart-entry';
export * from './cluster';
export * from './kubectl-provider';
export * from './migration';
export * from './provider';
