import { Widget } from '@lumino/widgets';
import React, { useLayoutEffect, useRef } from 'react';

import type { Figure } from '../server/shapes';
import { useServices } from '../services';
import { Section } from './controls';

const PLOTLY = 'application/vnd.plotly.v1+json';
const NARROW = {
  margin: { l: 50, r: 5, t: 5, b: 40 },
  legend: { orientation: 'h', x: -0.15, y: -0.3, font: { size: 10 } },
};

/** The card's figures, drawn by the renderer that comes with plotly. */
export function Plots({ title, figures }: { title: string; figures: Figure[] }) {
  const { rendermime } = useServices();
  return (
    figures.length > 0 &&
    rendermime.mimeTypes.includes(PLOTLY) && (
      <Section title={title}>
        {figures.map((figure, index) => (
          // As text, since each event brings a new object, and seldom a new figure.
          <Plot key={index} text={JSON.stringify(figure)} label={`${title}: plot ${index + 1}`} />
        ))}
      </Section>
    )
  );
}

function Plot({ text, label }: { text: string; label: string }) {
  const { rendermime } = useServices();
  const host = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (!host.current) {
      return;
    }
    const { data, layout = {}, frames = [] } = JSON.parse(text) as Figure;
    const margin = { ...NARROW.margin, ...((layout.title ?? layout.annotations) ? { t: 40 } : {}) };
    const fitted = { height: 280, ...layout, ...NARROW, margin, width: host.current.clientWidth };
    const plot = { data, frames, layout: fitted, config: { displayModeBar: false } };
    const renderer = rendermime.createRenderer(PLOTLY);
    Widget.attach(renderer, host.current);
    void renderer.renderModel(rendermime.createModel({ data: { [PLOTLY]: plot } }));
    return () => renderer.dispose();
  }, [rendermime, text]);
  return <div ref={host} className="nbs-plot" role="img" aria-label={label} />;
}
