import { Observable } from './observable';
import type { Client } from './server/client';
import type { Activity, Message, Row, Step, View } from './server/shapes';
import { Stream } from './server/stream';

/** The session that the panel shows. */
export interface Shown {
  session: string;
  view?: View;
  steps: Step[];
  /** The index of the first event that has not come yet. */
  next: number;
  activity?: Activity;
  problem?: string;
}

export interface Listing {
  rows: Row[];
  more: boolean;
  problem?: string;
}

const SHOWN = 'nbsolve:shown';

/** The page's copy of the server's sessions, which the stream keeps current. */
export class Sessions {
  readonly connection = new Observable<'opening' | 'open' | 'lost'>('opening');
  readonly listing = new Observable<Listing | null>(null);
  readonly shown = new Observable<Shown | null>(null);
  private readonly stream: Stream;
  private readonly rows = new Map<string, Row>();

  constructor(private readonly client: Client) {
    this.stream = new Stream(
      client,
      (message) => this.receive(message),
      () => this.connection.set('lost'),
    );
    this.show(sessionStorage.getItem(SHOWN));
  }

  /** Until this is called, the page asks nothing of the server. */
  connect(): void {
    this.stream.open();
  }

  show(session: string | null, view?: View): void {
    const old = this.shown.get();
    if (old?.session === session) {
      return;
    }
    if (old) {
      this.stream.send({ unwatch: old.session });
    }
    if (session) {
      sessionStorage.setItem(SHOWN, session);
    } else {
      sessionStorage.removeItem(SHOWN);
    }
    this.shown.set(session ? { session, view, steps: [], next: 0 } : null);
    this.watch();
  }

  /** Reads the newest sessions, or those that started before one. */
  async list(before?: string): Promise<void> {
    try {
      const page = await this.client.sessions(before);
      // A row that the stream has sent is at least as new as the page's.
      page.sessions.forEach((row) => this.rows.set(row.session, this.rows.get(row.session) ?? row));
      this.publish(page.more);
    } catch (error) {
      this.listing.set({ rows: [], more: false, problem: (error as Error).message });
    }
  }

  private watch(): void {
    const shown = this.shown.get();
    if (shown) {
      this.stream.send({ watch: shown.session, from: shown.next });
    }
  }

  private receive(message: Message): void {
    switch (message.type) {
      case 'ready':
        this.connection.set('open');
        this.rows.clear();
        void this.list();
        this.watch();
        break;
      case 'row':
        this.rows.set(message.row.session, message.row);
        this.republish();
        break;
      case 'gone':
        this.rows.delete(message.session);
        this.republish();
        break;
      case 'session':
        this.update(message.view.session, (shown) => extended(shown, message.view, message.events));
        break;
      case 'activity':
        this.update(message.session, (shown) => ({ ...shown, activity: message }));
        break;
      case 'error': // the session is gone or damaged, so nothing of it is on offer any more
        this.update(message.session, (shown) => ({ ...shown, view: undefined, problem: message.message }));
    }
  }

  private update(session: string | null, change: (shown: Shown) => Shown): void {
    const shown = this.shown.get();
    if (shown?.session === session) {
      this.shown.set(change(shown));
    }
  }

  private republish(): void {
    const listing = this.listing.get();
    if (listing) {
      this.publish(listing.more);
    }
  }

  private publish(more: boolean): void {
    // Newest first, with each task's roles after it.
    const begun = (row: Row) => (this.rows.get((row.role && row.parent) ?? '') ?? row).started;
    const rows = [...this.rows.values()].sort((a, b) => begun(b) - begun(a) || a.started - b.started);
    this.listing.set({ rows, more });
  }
}

function extended(shown: Shown, view: View, events: Step[]): Shown {
  // A batch from an earlier watch of this session may arrive late: it must leave no gap and no repeat.
  const fresh = events.filter((event) => event.index >= shown.next);
  if (fresh[0]?.index !== shown.next) {
    return { ...shown, view };
  }
  const steps = shown.steps.concat(fresh.filter((event) => event.text));
  return { ...shown, view, steps, next: shown.next + fresh.length };
}
