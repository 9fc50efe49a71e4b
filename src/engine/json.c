#include "engine/json.h"

#include "moonfuse/support.h"

#include <stdlib.h>
#include <string.h>

/* The length of the well-formed UTF-8 sequence at `text`, by table 3-7 of the Unicode standard; or 0. */
static size_t sequence_length(const unsigned char *text) {
  static const struct {
    unsigned char first_low, first_high, second_low, second_high, length;
  } forms[] = {{0xC2, 0xDF, 0x80, 0xBF, 2}, {0xE0, 0xE0, 0xA0, 0xBF, 3}, {0xE1, 0xEC, 0x80, 0xBF, 3},
               {0xED, 0xED, 0x80, 0x9F, 3}, {0xEE, 0xEF, 0x80, 0xBF, 3}, {0xF0, 0xF0, 0x90, 0xBF, 4},
               {0xF1, 0xF3, 0x80, 0xBF, 4}, {0xF4, 0xF4, 0x80, 0x8F, 4}};
  if (text[0] < 0x80) return 1;
  for (int i = 0; i < MF_COUNT(forms); i++) {
    if (text[0] < forms[i].first_low || text[0] > forms[i].first_high) continue;
    if (text[1] < forms[i].second_low || text[1] > forms[i].second_high) return 0;
    for (size_t rest = 2; rest < forms[i].length; rest++)
      if ((text[rest] & 0xC0) != 0x80) return 0;
    return forms[i].length;
  }
  return 0;
}

json_t *mf_json_string(const char *text) {
  static const char replacement[] = "\xEF\xBF\xBD";
  char *valid = text ? malloc(strlen(text) * strlen(replacement) + 1) : NULL;
  if (!valid) return NULL;
  char *end = valid;
  while (*text) {
    size_t length = sequence_length((const unsigned char *)text);
    end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
    text += length ? length : 1;
  }
  json_t *string = json_stringn(valid, (size_t)(end - valid));
  free(valid);
  return string;
}

char *mf_json_quote(const char *text) {
  json_t *string = mf_json_string(text);
  size_t size = string ? json_dumpb(string, NULL, 0, JSON_ENCODE_ANY) : 0;
  char *quoted = size ? calloc(size + 1, 1) : NULL;
  if (quoted) json_dumpb(string, quoted, size, JSON_ENCODE_ANY);
  json_decref(string);
  return quoted;
}

json_t *mf_json_append(json_t *array, json_t *item) {
  if (json_array_append_new(array, item) == 0) return array;
  json_decref(array);
  return NULL;
}

json_t *mf_json_set(json_t *object, const char *name, json_t *value) {
  json_t *key = mf_json_string(name);
  int failed = json_object_set_new(object, json_string_value(key), value);
  json_decref(key);
  if (!failed) return object;
  json_decref(object);
  return NULL;
}

static json_t *with_place(json_t *object, const char *file, int line) {
  if (!file) return object;
  return mf_json_set(mf_json_set(object, "file", mf_json_string(file)), "line", json_integer(line));
}

static json_t *findings_json(const mf_findings *findings) {
  json_t *list = json_array();
  MF_EACH (finding, findings) {
    json_t *nodes = json_array();
    MF_EACH (label, &finding->nodes) nodes = mf_json_append(nodes, mf_json_string(*label));
    json_t *entry =
        json_pack("{so so}", "text", mf_json_string(finding->text ? finding->text : ""), "nodes", nodes);
    list = mf_json_append(list, with_place(entry, finding->file, finding->line));
  }
  return list;
}

static json_t *with_findings(json_t *object, const char *name, const mf_findings *findings) {
  return findings->count ? mf_json_set(object, name, findings_json(findings)) : object;
}

static json_t *outcome_json(const mf_rule_outcome *rule) {
  json_t *out = json_pack("{si si si si}", "applied", rule->applied, "rejected", rule->rejected, "unchecked",
                          rule->unchecked, "trusted", rule->trusted);
  out = with_place(out, rule->file, rule->line);
  out = with_findings(out, "rejections", &rule->rejections);
  out = with_findings(out, "unbuilt", &rule->unbuilt);
  out = with_findings(out, "doubts", &rule->doubts);
  out = with_findings(out, "unreached", &rule->unreached);
  out = with_findings(out, "matches", &rule->matches);
  return with_findings(out, "misses", &rule->misses);
}

static json_t *change_json(json_int_t before, json_int_t after) {
  return json_pack("{sI sI}", "before", before, "after", after);
}

json_t *mf_json_report(const mf_whole_result *rewrite) {
  const mf_rewrite_report *report = &rewrite->report;
  const uint64_t *bytes = rewrite->census.weight_bytes;
  json_t *rules = json_object(), *ops = json_object(), *tallies = json_object();
  MF_EACH (rule, &report->rules) rules = mf_json_set(rules, rule->name, outcome_json(rule));
  MF_EACH (op, &rewrite->census.ops)
    ops = mf_json_set(ops, (*op)->name, change_json((*op)->counts[MF_BEFORE], (*op)->counts[MF_AFTER]));
  MF_EACH (tally, &report->tallies)
    tallies =
        mf_json_set(tallies, tally->what, json_pack("{si si}", "count", tally->count, "of", tally->total));
  return json_pack("{so so so so so so}", "nodes", change_json(report->nodes_before, report->nodes_after),
                   "weight_bytes", change_json((json_int_t)bytes[MF_BEFORE], (json_int_t)bytes[MF_AFTER]),
                   "tallies", tallies, "ops", ops, "rules", rules, "notes", findings_json(&report->notes));
}
