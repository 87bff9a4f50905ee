// Turns one of gco's CloudFormation templates into constructs, each resource when it is first referred to.
import { Aws, CfnDeletionPolicy, CfnResource, Token } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { packagedJson } from './assets';
import { Fields, makeResource } from './resources';

interface Parameter {
  Type: string;
  Default?: unknown;
  AllowedPattern?: string;
  MinValue?: number;
  MaxValue?: number;
}

interface Resource {
  Type: string;
  Properties: Fields;
  Condition?: string;
  DependsOn?: string | string[];
  DeletionPolicy?: unknown;
  UpdateReplacePolicy?: unknown;
}

interface Document {
  Parameters: Record<string, Parameter>;
  Conditions: Fields;
  Resources: Record<string, Resource>;
  Outputs: Record<string, { Value: unknown }>;
}

const PSEUDO_PARAMETERS: Fields = {
  'AWS::AccountId': Aws.ACCOUNT_ID,
  'AWS::NoValue': undefined,
  'AWS::Partition': Aws.PARTITION,
  'AWS::Region': Aws.REGION,
};

export class Template {
  private readonly document: Document;

  /**
   * Templates over one scope share the resources that they have made.
   *
   * @param after What each resource waits for, as those of a nested stack do for its `DependsOn`.
   */
  constructor(
    private readonly scope: Construct,
    private readonly file: string,
    private readonly parameters: Fields,
    private readonly after: CfnResource[] = [],
  ) {
    this.document = packagedJson<Document>(file);
  }

  /** The same template and resources, with other values for some parameters, or for a `Resource.Attribute`. */
  public with(parameters: Fields): Template {
    return new Template(this.scope, this.file, { ...this.parameters, ...parameters }, this.after);
  }

  /** What a value must be for CloudFormation to take it as this parameter, if it is not that already. */
  public unmetConstraint(name: string, value: unknown): string | undefined {
    const { AllowedPattern, MinValue = -Infinity, MaxValue = Infinity } = this.document.Parameters[name];
    if (Token.isUnresolved(value)) {
      return undefined;
    }
    if (typeof value === 'string' && AllowedPattern && !new RegExp(`^(?:${AllowedPattern})$`).test(value)) {
      return `match ${AllowedPattern}`;
    }
    if (typeof value === 'number' && (value < MinValue || value > MaxValue)) {
      return value < MinValue ? `be at least ${MinValue}` : `be at most ${MaxValue}`;
    }
    return undefined;
  }

  /** The resource in `scope`, made now if need be, with all that it refers to. */
  public resource(name: string, scope = this.scope): CfnResource {
    const made = scope.node.tryFindChild(name);
    if (made) {
      return made as CfnResource;
    }
    const definition = this.document.Resources[name];
    const resource = makeResource(scope, name, definition.Type, this.properties(name));
    resource.cfnOptions.deletionPolicy = this.value(definition.DeletionPolicy) as CfnDeletionPolicy;
    resource.cfnOptions.updateReplacePolicy = this.value(definition.UpdateReplacePolicy) as CfnDeletionPolicy;
    resource.node.addDependency(...this.after, ...this.dependencies(definition));
    // Nothing refers to these, so they would never be made.
    for (const [other, { Type, Properties }] of Object.entries(this.document.Resources)) {
      if (Type === 'AWS::Lambda::EventInvokeConfig' && (Properties.FunctionName as Fields).Ref === name) {
        this.resource(other);
      }
    }
    return resource;
  }

  /** A resource's properties, without making it. */
  public properties(name: string): Fields {
    return this.value(this.document.Resources[name].Properties) as Fields;
  }

  public property(name: string, property: string): unknown {
    return this.value(this.document.Resources[name].Properties[property]);
  }

  /** The names of the resources of a type whose conditions hold. */
  public named(type: string): string[] {
    const wanted = ({ Type, Condition }: Resource) => Type === type && (!Condition || this.holds(Condition));
    return Object.keys(this.document.Resources).filter((name) => wanted(this.document.Resources[name]));
  }

  /** A nested stack's template. Its resources go into this stack. */
  public nested(name: string): Template {
    const { TemplateURL, Parameters } = this.properties(name);
    const scope = this.scope.node.tryFindChild(name) ?? new Construct(this.scope, name);
    const file = (TemplateURL as string).replace(/.*\//, '');
    return new Template(scope, file, Parameters as Fields, this.dependencies(this.document.Resources[name]));
  }

  public output(name: string): string {
    return this.value(this.document.Outputs[name].Value) as string;
  }

  private dependencies({ DependsOn = [] }: Resource): CfnResource[] {
    return [DependsOn].flat().map((name) => this.resource(name));
  }

  private holds(condition: string): boolean {
    return this.value(this.document.Conditions[condition]) as boolean;
  }

  /** A part of the template with its functions worked out. What only CloudFormation knows becomes a token. */
  private value(node: unknown): unknown {
    if (Array.isArray(node)) {
      return node.map((item) => this.value(item)).filter((item) => item !== undefined);
    }
    if (typeof node !== 'object' || node === null) {
      return node;
    }
    const members = Object.entries(node);
    if (members.length === 1 && /^(Ref$|Condition$|Fn::)/.test(members[0][0])) {
      return this.call(...members[0]);
    }
    return Object.fromEntries(members.map(([key, member]) => [key, this.value(member)]));
  }

  private call(name: string, argument: unknown): unknown {
    const [first, second, third] = [argument].flat() as [string, unknown, unknown];
    switch (name) {
      case 'Ref':
        return this.reference(first);
      case 'Fn::GetAtt':
        return this.reference([argument].flat().join('.'));
      case 'Fn::Sub': {
        const own = this.value(second ?? {}) as Fields;
        return first.replace(/\$\{(.+?)\}/g, (_, key: string) => (own[key] ?? this.reference(key)) as string);
      }
      case 'Fn::Join':
        return (this.value(second) as string[]).join(first);
      case 'Fn::Split':
        return (this.value(second) as string).split(first);
      case 'Fn::If':
        return this.value(this.holds(first) ? second : third);
      case 'Condition':
        return this.holds(first);
      case 'Fn::Equals':
        return this.value(first) === this.value(second);
      case 'Fn::Not':
        return !this.value(first);
      case 'Fn::And':
        return (this.value(argument) as boolean[]).every(Boolean);
      default:
        throw new Error(`${this.file} uses ${name}, which this library cannot work out`);
    }
  }

  /** A parameter, a resource, or `Resource.Attribute`. */
  private reference(target: string): unknown {
    if (target in PSEUDO_PARAMETERS) {
      return PSEUDO_PARAMETERS[target];
    }
    const parameter = this.document.Parameters[target];
    if (parameter) {
      const value = this.parameters[target] ?? parameter.Default;
      return parameter.Type === 'CommaDelimitedList' ? (value as string).split(',') : value;
    }
    if (this.parameters[target] !== undefined) {
      return this.parameters[target];
    }
    const [name, attribute] = target.split('.');
    return attribute ? this.resource(name).getAtt(attribute).toString() : this.resource(name).ref;
  }
}
