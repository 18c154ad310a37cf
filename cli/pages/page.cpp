#include "page.h"

#include <fmt/format.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/file.h>

namespace nearhop::cli {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --ink: #1c2330; --faint: #626c7c;
  --rule: #e2e5ea; --c0: #2563c9; --c1: #d9660b }
@media (prefers-color-scheme: dark) { :root { --page: #12151b; --card: #1c212b; --ink: #e6e9ef;
  --faint: #9aa4b5; --rule: #313948; --c0: #5c9bff; --c1: #ffa14f } }
body { max-width: 1100px; margin: 0 auto; padding: 28px 20px; background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, sans-serif }
h1 { margin: 0; font-size: 24px; overflow-wrap: anywhere }
h2 { margin: 0; font-size: 16px }
p { margin: 4px 0 12px; color: var(--faint); overflow-wrap: anywhere }
dl { display: flex; flex-wrap: wrap; gap: 14px; margin: 14px 0 }
dl div, section { padding: 14px 18px; border: 1px solid var(--rule); border-radius: 10px;
  background: var(--card) }
dl div { flex: 1; white-space: nowrap }
dt { color: var(--faint) }
dd { margin: 0; font-size: 22px; font-weight: 600 }
main { display: flex; flex-wrap: wrap; gap: 14px }
section { flex: 1 1 400px; overflow-x: auto }
section.wide { flex-basis: 100% }
svg { display: block; width: 100%; max-height: 640px; overflow: visible }
text { fill: var(--faint); font-size: 12px }
text.name { fill: var(--ink); stroke: var(--card); stroke-width: 3px; paint-order: stroke }
line { stroke: var(--rule) }
line.mark { stroke: var(--faint); stroke-dasharray: 4 4 }
polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round }
rect, circle, text.key { fill: currentColor }
.c0 { color: var(--c0) }
.c1 { color: var(--c1) }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 4px 8px; text-align: right; unicode-bidi: isolate }
th { color: var(--faint); font-weight: 400 }
.facts { width: 100%; margin-top: 6px }
.facts th { text-align: left; overflow-wrap: anywhere }
.facts td { overflow-wrap: anywhere }
.facts tr + tr { border-top: 1px solid var(--rule) }
.matrix { margin: 0 auto }
.matrix td { min-width: 26px; height: 26px; border: 1px solid var(--card); text-align: center }
.matrix thead th { text-align: center; vertical-align: bottom }
.matrix .long { writing-mode: vertical-rl; rotate: 180deg }
</style>
)";

}  // namespace

std::string escaped(std::string_view text, std::size_t max_bytes) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool continues_character = (byte & 0xC0U) == 0x80U && i < max_bytes + 3;
    if (i >= max_bytes && !continues_character) return result + "&hellip;";
    if (byte < ' ') {
      result += fmt::format("&#{};", 0x2400 + byte);  // the picture of that control character
    } else if (std::string_view("&<>\"'").find(text[i]) != std::string_view::npos) {
      result += fmt::format("&#{};", int{byte});
    } else {
      result += text[i];
    }
  }
  return result;
}

Html fact_table(const Facts& facts) {
  std::string rows;
  for (const auto& [name, value] : facts) {
    rows += fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", escaped(name, 80), escaped(value));
  }
  return {"<table class=facts>\n" + rows + "</table>"};
}

Page::Page(std::string_view title, std::string_view subtitle, const Facts& headlines)
    : markup_(fmt::format("{0}<title>{1}</title>\n<h1>{1}</h1>\n<p>{2}</p>\n<dl>\n", kHead,
                          escaped(title), escaped(subtitle))) {
  for (const auto& [name, value] : headlines) {
    markup_ += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>\n", escaped(name), escaped(value));
  }
  markup_ += "</dl>\n<main>\n";
}

void Page::add_card(std::string_view heading, std::string_view note, const Html& body,
                    bool is_wide) {
  markup_ +=
      fmt::format("<section{}>\n<h2>{}</h2>\n<p>{}</p>\n{}\n</section>\n",
                  is_wide ? " class=wide" : "", escaped(heading), escaped(note), body.markup);
}

void Page::write(const std::filesystem::path& path) const {
  remove_unfinished_writes(path);
  write_atomically(path, [&](const std::filesystem::path& temporary) {
    const std::string text = markup_ + "</main>\n</html>\n";
    File::create(temporary, path.string()).write(0, text.data(), std::ssize(text));
  });
}

}  // namespace nearhop::cli
