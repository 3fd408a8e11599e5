#pragma once

namespace manyfit::pages {

inline constexpr char kStyleSheet[] = R"css(
:root {
  color-scheme: light dark;
  --page: #f4f5f7; --card: #fff; --text: #1b2230; --quiet: #5a6474; --rule: #e3e6eb; --faint: #98a2b3;
  --main: #2462d1; --second: #d9690a; --third: #12866b; --warm: #fdf4e3;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #101318; --card: #1a1e26; --text: #e7eaf0; --quiet: #a0a9b8; --rule: #2d333f; --faint: #687386;
    --main: #6ea4ff; --second: #ffa552; --third: #4cc9a4; --warm: #2f281b;
  }
}
* { box-sizing: border-box; }
body {
  margin: 0 auto; padding: 40px 24px; max-width: 1080px; background: var(--page); color: var(--text);
  font: 15px/1.5 system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", sans-serif;
  overflow-wrap: anywhere; -webkit-text-size-adjust: 100%; print-color-adjust: exact;
}
header { margin: 0 0 24px; }
h1 { margin: 2px 0 4px; font-size: 30px; line-height: 1.2; letter-spacing: -.02em; }
h2 { margin: 0 0 14px; font-size: 17px; line-height: 1.3; }
h3 { margin: 22px 0 6px; font-size: 15px; }
p { margin: 12px 0 0; }
header p { margin: 0; }
header p, .note, small, dt, thead, figure { color: var(--quiet); }
header .brand { font-size: 13px; font-weight: 600; color: var(--main); }
.note { font-size: 13px; }
code, pre { font: .92em/1.5 ui-monospace, "SF Mono", Menlo, Consolas, monospace; }
code { white-space: nowrap; }
pre { margin: 0; padding: 12px 14px; border-radius: 8px; background: var(--page); font-size: 13px; overflow-x: auto; }

main { display: flex; flex-wrap: wrap; gap: 16px; }
.pair, .panels { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); }
.pair { gap: 20px 48px; }
.panels { gap: 28px 40px; }
.card {
  flex: 1 1 40%; min-width: 0; padding: 22px 24px; border: 1px solid var(--rule); border-radius: 12px;
  background: var(--card); break-inside: avoid;
}
.wide { flex-basis: 100%; }
.caution, header .caution {
  margin: 14px 0 0; padding: 9px 12px; border-left: 3px solid var(--second); border-radius: 0 6px 6px 0;
  background: var(--warm); color: var(--text); font-size: 14px;
}
.headline { margin: 0; font-size: 46px; font-weight: 650; line-height: 1.1; letter-spacing: -.03em; }
.headline small { font-size: 17px; font-weight: 400; letter-spacing: 0; }
.bar { display: flex; justify-content: space-between; gap: 12px; margin: 10px 0 3px; font-size: 14px; }
.bar:first-child { margin-top: 0; }
.bar b { white-space: nowrap; }
.fill { height: 10px; min-width: 2px; border-radius: 3px; background: var(--ink); }
.track { position: relative; }
.track i { position: absolute; top: 4px; height: 2px; background: var(--text); }
dl { display: grid; grid-template-columns: 11ch minmax(0, 1fr); align-content: start; gap: 5px 12px; margin: 0; }
dt, dd { margin: 0; font-size: 14px; }

.scrolls { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th, td { padding: 6px 0 6px 14px; border-bottom: 1px solid var(--rule); text-align: right; font-weight: 400; }
td { white-space: nowrap; }
th:first-child { padding-left: 0; text-align: left; }
tbody th bdi { overflow-wrap: anywhere; }
thead { font-size: 13px; vertical-align: bottom; }
tbody tr:last-child > * { border-bottom: 0; }
small { font-size: 12px; }
.matrix { table-layout: fixed; border-collapse: separate; border-spacing: 2px; font-size: 13px; }
.matrix th, .matrix td { padding: 7px 0; border: 0; border-radius: 4px; text-align: center; }
.matrix th { overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
.matrix th:first-child { width: 24%; padding-right: 8px; text-align: right; }
.matrix td { background: color-mix(in srgb, var(--ink) calc(var(--fraction) * 55%), var(--page)); }
.matrix thead { font-size: inherit; }
.matrix.dense { font-size: 11px; }
.matrix .upright {
  display: inline-block; max-height: 84px; overflow: hidden; text-overflow: ellipsis;
  writing-mode: vertical-rl; rotate: 180deg; vertical-align: bottom;
}

.main { --ink: var(--main); }
.second { --ink: var(--second); }
.third { --ink: var(--third); }
.faint, .guide { --ink: var(--faint); }
figure { margin: 0; font-size: 12px; }
.above { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 2px 16px; margin-bottom: 12px; }
.above bdi, .below bdi { color: var(--text); font-weight: 600; }
.legend { display: flex; flex-wrap: wrap; gap: 2px 14px; }
.legend i { display: inline-block; width: 9px; height: 9px; margin-right: 5px; border-radius: 50%; background: var(--ink); }
.legend i.guide { width: 16px; height: 5px; border-top: 2px dashed var(--ink); border-radius: 0; background: none; }
.legend.missing { justify-content: center; }
.plot { padding-right: 12px; }
.below { margin-top: 24px; text-align: center; }
svg { display: block; overflow: visible; }
line { stroke: var(--rule); }
line.edge { stroke: var(--faint); }
text { fill: var(--quiet); }
text.x { text-anchor: middle; }
text.y { text-anchor: end; }
text.inside { fill: var(--text); }
path { fill: none; stroke: var(--ink); stroke-linecap: round; stroke-linejoin: round; vector-effect: non-scaling-stroke; }
.line { stroke-width: 2; }
.line.guide { stroke-width: 1.5; stroke-dasharray: 5 5; }
.band, .tiles { fill: var(--ink); stroke: none; }
.band { opacity: .2; }

@media (max-width: 760px) {
  body { padding: 24px 10px; }
  header { padding: 0 6px; }
  h1 { font-size: 24px; }
  .pair, .panels { grid-template-columns: minmax(0, 1fr); }
  .card { flex-basis: 100%; padding: 18px 14px; }
  .headline { font-size: 38px; }
  table { font-size: 13px; }
  th, td { padding-left: 10px; }
  th small { display: none; }
  td small { display: block; }
}
)css";

}  // namespace manyfit::pages
