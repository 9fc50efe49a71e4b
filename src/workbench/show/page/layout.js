// A layered drawing of a graph without cycles: rows, then an order in each row, then positions.
"use strict";

const ROW_HEIGHT = 68, BOX_HEIGHT = 38, BOX_GAP = 20, LANE_GAP = 7, SWEEPS = 8, RELAXATIONS = 40;

// Each item gets the row just above its first reader, so that an input sits beside its use. An item that
// nothing reads goes just below what it reads.
function assignRows(items) {
  for (const item of items) item.row = Infinity;
  for (const item of items.toReversed()) {
    item.isLast = item.row === Infinity;
    if (item.isLast) item.row = 0;
    for (const source of item.sources) source.row = Math.min(source.row, item.row - 1);
  }
  const top = items.reduce((least, item) => Math.min(least, item.row), 0);
  for (const item of items) {
    item.row -= top;
    if (item.isLast) item.row = item.sources.reduce((row, source) => Math.max(row, source.row + 1), 0);
  }
}

// An edge passes each row in between through a lane, which all edges from one source share.
function fillRows(items) {
  const rows = [];
  const place = (cell) => {
    Object.assign(cell, {above: [], below: [], x: 0});
    while (rows.length <= cell.row) rows.push([]);
    rows[cell.row].push(cell);
    return cell;
  };
  const link = (upper, lower) => { upper.below.push(lower); lower.above.push(upper); };
  for (const item of items) {
    place(item).lanes = [item];
    for (const {lanes, row} of item.sources) {
      while (row + lanes.length < item.row) {
        const lane = place({row: row + lanes.length, width: 0});
        link(lanes.at(-1), lane);
        lanes.push(lane);
      }
      link(lanes[item.row - row - 1], item);
    }
  }
  return rows;
}

const mean = (cells, otherwise) => cells.length ? cells.reduce((sum, cell) => sum + cell.x, 0) / cells.length : otherwise;

function orderRows(rows) {
  const number = (row) => row.forEach((cell, i) => { cell.x = (i + 0.5) / row.length; });
  rows.forEach(number);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const isDown = sweep % 2 === 0;
    for (const row of isDown ? rows : rows.toReversed()) {
      for (const cell of row) cell.x = mean(isDown ? cell.above : cell.below, cell.x);
      number(row.sort((a, b) => a.x - b.x));
    }
  }
}

// Puts each cell as near to where it wants to be as its neighbours allow: cells that collide move as a block.
function spreadRow(row, wanted) {
  const blocks = [];
  let offset = 0;
  row.forEach((cell, i) => {
    const left = row[i - 1];
    if (left) offset += (left.width + cell.width) / 2 + (left.width || cell.width ? BOX_GAP : LANE_GAP);
    cell.offset = offset;
    const weight = cell.width ? 1 : 3; // long edges stay straight
    let block = {first: i, weight, sum: weight * (wanted(cell) - offset)};
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).weight > block.sum / block.weight) {
      const before = blocks.pop();
      block = {first: before.first, weight: before.weight + block.weight, sum: before.sum + block.sum};
    }
    blocks.push(block);
  });
  blocks.forEach((block, i) => {
    for (const cell of row.slice(block.first, blocks[i + 1]?.first)) cell.x = block.sum / block.weight + cell.offset;
  });
}

// Items have a width and sources, which come before them. They get x and y, and `lanes` for their edges.
function layOut(items) {
  assignRows(items);
  const rows = fillRows(items);
  orderRows(rows);
  for (const row of rows) spreadRow(row, () => 0);
  for (let round = 0; round < RELAXATIONS; round++) {
    for (const row of round % 2 ? rows : rows.toReversed()) {
      spreadRow(row, (cell) => mean([...cell.above, ...cell.below], cell.x));
    }
  }
  for (const cell of rows.flat()) cell.y = cell.row * ROW_HEIGHT;
}

// The SVG path of the edge from `source` to `item`.
function edgePath(source, item) {
  const half = BOX_HEIGHT / 2, gap = ROW_HEIGHT - BOX_HEIGHT;
  const lanes = source.lanes.slice(1, item.row - source.row);
  const reach = Math.max(item.width / 2 - 14, 0), pull = ((lanes.at(-1) ?? source).x - item.x) / 4;
  const end = {x: item.x + Math.max(-reach, Math.min(reach, pull)), y: item.y};
  let {x} = source, path = `M${x} ${source.y + half}`;
  for (const next of [...lanes, end]) {
    // A lane bends over its whole row where that is gentler than bending in the gap alone.
    const isSlight = next !== end && Math.abs(next.x - x) < ROW_HEIGHT;
    const top = next.y - half;
    path += isSlight ? `L${next.x} ${next.y + half}` : `C${x} ${top - gap / 3} ${next.x} ${top - gap * 2 / 3} ${next.x} ${top}`;
    if (!isSlight && next !== end) path += `v${BOX_HEIGHT}`;
    x = next.x;
  }
  return `${path}m-3 -5l3 5l3 -5`;
}
