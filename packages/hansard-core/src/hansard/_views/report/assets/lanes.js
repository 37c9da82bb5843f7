// This script draws a lane for each person and the agent. In a crowd, those of the selection keep their room.

const LANE = { roomy: 30, labelled: 17, margin: 14, share: 0.32 };
const NARROW = 520;

/** Where each lane is. `listed` are the people with a row, and `featured` those of the selection. */
function layOutLanes(listed, featured, width) {
  const everyone = [...people.keys()].filter((who) => listed.has(who) || featured.has(who));
  const room = width * LANE.share - 2 * LANE.margin;
  const even = Math.min(width < NARROW ? LANE.labelled : LANE.roomy, room / everyone.length);
  const crowded = even < LANE.labelled;
  const wide = new Set(crowded ? [...featured].slice(0, Math.floor((room * 0.7) / LANE.labelled)) : everyone);
  const slim = (room - wide.size * LANE.labelled) / (everyone.length - wide.size);
  const lanes = new Map();
  let edge = LANE.margin / 2;
  for (const who of everyone) {
    const breadth = !crowded ? even : wide.has(who) ? LANE.labelled : slim;
    lanes.set(who, { x: edge + breadth / 2, labelled: wide.has(who), hue: people.get(who).hue, label: who });
    edge += breadth;
  }
  const agent = { x: edge + LANE.margin, labelled: true, hue: "agent", label: "agent" };
  return { of: (event) => lanes.get(event.who) ?? agent, all: [...lanes.values(), agent], width: agent.x + 20 };
}

function drawLabels(lanes) {
  const labels = lanes.all
    .filter((lane) => lane.labelled)
    .map((lane) => {
      const label = set(el(`bdi.name.${lane.hue}`, laneLabels.get(lane.label) ?? brief(lane.label, 11)), { title: lane.label });
      label.style.left = `${lane.x}px`;
      return label;
    });
  fill(part("lanes"), labels);
}

function mark(event, x, y, classes) {
  const size = 5;
  const paths = new Map([
    [ACTION, `M${x - size} ${y - size}h${2 * size}v${2 * size}h${-2 * size}z`],
    ["review", `M${x} ${y - 7}l7 7l-7 7l-7 -7z`],
    ["gap", `M${x} ${y - 7}l7 12h-14z`],
  ]);
  if (paths.has(event.type)) return shape("path", { d: paths.get(event.type), class: classes });
  const spoken = event.type === "message" || event.verdict;
  return shape("circle", { cx: x, cy: y, r: spoken ? 5.5 : 3, class: classes });
}

/** From a cause along its lane, then round a corner to the effect. Within one lane it swings out to the right. */
function route([x1, y1], [x2, y2]) {
  const turn = Math.sign(y2 - y1) * 12;
  if (x1 === x2) return `M${x2} ${y2}q14 0 14 ${-turn}V${y1 + turn}q0 ${-turn} -14 ${-turn}`;
  return `M${x2} ${y2}H${Math.min(x1 + 12, x2)}Q${x1} ${y2} ${x1} ${y2 - turn}V${y1}`;
}
