import { ask, lastReports, waitUntilRecovered, type Bus } from '@podtender/bus';
import {
  RECOVERY_LOOK_UPS,
  RUNTIME_CLASS_LOOK_UPS,
  type Application,
  type ApplicationPod,
  type Page,
  type Paging,
  type RecoveryReport,
  type RuntimeClass,
  type RuntimeClassSupport,
} from '@podtender/contracts';
import type { ApplicationQuery, LookUps } from './types.ts';

export const DEFAULT_WAIT_MS = 30_000;

export class LookUpClient implements LookUps {
  constructor(protected readonly bus: Bus) {}

  applications(query: ApplicationQuery = {}): Promise<Page<Application>> {
    return ask(this.bus, RECOVERY_LOOK_UPS.applications, { ...query });
  }

  application(namespace: string, id: string): Promise<Application> {
    return ask(this.bus, RECOVERY_LOOK_UPS.application, { namespace, id });
  }

  applicationPods(namespace: string, id: string, paging: Paging = {}): Promise<Page<ApplicationPod>> {
    return ask(this.bus, RECOVERY_LOOK_UPS.pods, { namespace, id, ...paging });
  }

  async recoveryReports(last = 1): Promise<RecoveryReport[]> {
    return (await lastReports(this.bus, last)).items;
  }

  async waitUntilRecovered(timeoutMs = DEFAULT_WAIT_MS): Promise<void> {
    await waitUntilRecovered(this.bus, timeoutMs);
  }

  runtimeClass(name?: string): Promise<RuntimeClass> {
    return ask(this.bus, RUNTIME_CLASS_LOOK_UPS.resolve, { name });
  }

  runtimeClassSupport(name: string): Promise<RuntimeClassSupport> {
    return ask(this.bus, RUNTIME_CLASS_LOOK_UPS.support, { name });
  }
}
