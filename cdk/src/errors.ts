import { IConstruct } from 'constructs';

/** An error in the app, which names the construct that it is about. */
export function mistake(construct: IConstruct, message: string): Error {
  return new Error(`${construct.node.path}: ${message}`);
}
