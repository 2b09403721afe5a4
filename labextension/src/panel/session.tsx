import { caretLeftIcon } from '@jupyterlab/ui-components';
import React, { useEffect, useRef, useState } from 'react';

import type { Activity, View } from '../server/shapes';
import { useServices } from '../services';
import type { Shown } from '../sessions';
import { ApplyButton } from './actions';
import { Banners } from './banners';
import { BudgetBar, ContextBar } from './budget';
import { Button, Notice, Section } from './controls';
import { Decision } from './decision';
import { Diff } from './diff';
import { Checks } from './evidence';
import { Keeping } from './keeping';
import { toneOf } from './list';
import { Plots } from './plot';
import { ProposalView } from './proposal';
import { Citations, RankedFiles } from './sources';
import { useDoubt } from './standing';
import { Facts, Listing, Prose, Words } from './text';
import { Timeline } from './timeline';

export function SessionPage({ shown }: { shown: Shown }) {
  const { reveal, sessions } = useServices();
  const { view, problem } = shown;
  const page = useRef<HTMLDivElement>(null);
  // The control that led here has just gone, and the keyboard must not be left nowhere.
  useEffect(() => {
    if (document.activeElement === document.body || document.activeElement?.closest('.nbs-panel [hidden]')) {
      page.current?.focus();
    }
  }, [view?.status, view?.applied]);
  const back = () => {
    sessions.show(null);
    reveal();
  };
  return (
    <div ref={page} className="nbs-page nbs-session" tabIndex={-1}>
      <header className="nbs-header">
        <Button look="quiet" icon={caretLeftIcon} title="Back to all sessions" run={back} />
        <h2 className="nbs-line" title={view?.title}>
          {view?.title}
        </h2>
      </header>
      {problem && <Notice tone="bad" role="alert" text={problem} />}
      {view ? <Session view={view} shown={shown} /> : <Banners />}
    </div>
  );
}

function Session({ view, shown }: { view: View; shown: Shown }) {
  const [rejected, setRejected] = useState<ReadonlySet<string>>(new Set());
  const toggle = (key: string) =>
    setRejected(
      new Set(rejected.has(key) ? [...rejected].filter((each) => each !== key) : [...rejected, key]),
    );
  const { proposals } = view;
  return (
    <>
      <div className="nbs-body">
        <Status view={view} activity={shown.activity} />
        {view.answer && (
          <div className="nbs-stack">
            <Prose text={view.answer} />
          </div>
        )}
        <Citations citations={view.citations} />
        {view.facts.length > 0 && (
          <div className="nbs-stack">
            <Facts facts={view.facts} />
          </div>
        )}
        <Plots title="Trials" figures={view.figure ? [view.figure] : []} />
        {view.listings.map(({ label, text }) => (
          <Section key={label} title={label}>
            <Listing text={text} />
          </Section>
        ))}
        {proposals.map((proposal) =>
          proposals.length > 1 ? (
            <section key={proposal.choice} className="nbs-choice" aria-label={`Fix ${proposal.choice}`}>
              <header>
                <h3>Fix {proposal.choice}</h3>
                {proposal.applicable && (
                  <ApplyButton view={view} proposal={proposal} label="Apply this one" />
                )}
              </header>
              <ProposalView view={view} proposal={proposal} />
            </section>
          ) : (
            <ProposalView
              key={proposal.choice}
              view={view}
              proposal={proposal}
              review={view.can.apply && proposal.parts.length > 1 ? { rejected, toggle } : undefined}
            />
          ),
        )}
        {!proposals.length && <Checks checks={view.checks} />}
        <Plots title="Plots" figures={view.plots} />
        <Timeline view={view} steps={shown.steps} />
        {view.files.length > 0 && (
          <Section title="Files that rank best" open={false}>
            <RankedFiles files={view.files} />
          </Section>
        )}
        <Section title="Budget">
          {view.budget.map((allowance) => (
            <BudgetBar key={allowance.name} allowance={allowance} />
          ))}
          {view.context && <ContextBar context={view.context} />}
          <p className="nbs-faint">{view.cost}</p>
        </Section>
        <Section title="Session">
          <p className="nbs-faint">
            {view.session} · sandbox: {view.sandbox}
          </p>
          <Keeping view={view} />
        </Section>
      </div>
      <Banners />
      <Decision view={view} rejected={rejected} />
    </>
  );
}

/** What an approval is for: a change or a command. */
function Subject({ text }: { text: string }) {
  return text.startsWith('--- ') ? <Diff text={text} named /> : <Listing text={text} />;
}

function Status({ view, activity }: { view: View; activity?: Activity }) {
  const running = view.status === 'running';
  const doubt = useDoubt(view);
  const detail = view.reason || (running && activity?.doing);
  return (
    <div className="nbs-status nbs-stack" data-tone={doubt ? 'warning' : toneOf(view)}>
      <h3 role="status">
        <span className="nbs-dot" />
        {view.headline}
      </h3>
      {detail && (
        <p>
          <Words text={detail} />
        </p>
      )}
      {running && activity?.share != null && <progress aria-label="Progress" value={activity.share} />}
      {view.question && (
        <p className="nbs-question">
          <Words text={view.question.text} />
        </p>
      )}
      {view.question?.shown && <Subject text={view.question.shown} />}
      {doubt && <Notice tone="warning" role="status" text={doubt} />}
      {view.cautions.map((caution) => (
        <Notice key={caution} tone="warning" text={caution} />
      ))}
    </div>
  );
}
