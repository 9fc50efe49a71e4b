/* Copying terms out of Lua. */
#include "base/names.h"
#include "script/rules/bridge.h"

#include <math.h>
#include <string.h>

enum { DEEPEST_TERM = 500, MOST_TERMS = 20000 };

int mf_field_push(lua_State *L, int index, const char *name) {
  index = lua_absindex(L, index);
  lua_pushstring(L, name);
  return lua_rawget(L, index);
}

const char *mf_field_text(lua_State *L, int index, const char *name, mf_arena *arena) {
  const char *text =
      mf_field_push(L, index, name) == LUA_TSTRING ? mf_lua_check_text(L, lua_gettop(L), arena) : NULL;
  lua_pop(L, 1);
  return text;
}

double mf_field_number(lua_State *L, int index, const char *name) {
  mf_field_push(L, index, name);
  double number = lua_tonumber(L, -1);
  lua_pop(L, 1);
  return number;
}

bool mf_field_flag(lua_State *L, int index, const char *name) {
  mf_field_push(L, index, name);
  bool flag = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return flag;
}

static int field_integer(lua_State *L, int index, const char *name) {
  double number = mf_field_number(L, index, name);
  return number >= 0 && number <= INT_MAX ? (int)number : 0;
}

const mf_notation *mf_ruleset_notation(lua_State *L, mf_ruleset *set, const char *text) {
  enum { MOST_BYTES = 256 << 20 };
  mf_notation *known = mf_map_get(&set->notations, text, strlen(text)), parsed;
  mf_error err;
  if (known) return known;
  mf_lua_check_status(L, mf_notation_parse(text, &parsed, &err), &err);
  if (set->arena.size > MOST_BYTES) luaL_error(L, "the rules make too many different notations");
  void **slot = mf_map_slot(&set->notations, &set->arena, text, strlen(text));
  mf_lua_check_memory(L, slot && (*slot = mf_arena_copy(&set->arena, &parsed, 1, sizeof parsed)));
  return *slot;
}

static void require(lua_State *L, bool holds) {
  if (!holds) luaL_error(L, "an expression was tampered with");
}

static void *allocate(lua_State *L, mf_term_reader *reader, size_t count, size_t size) {
  void *memory = mf_arena_alloc(reader->arena, count, size);
  mf_lua_check_memory(L, memory);
  return memory;
}

mf_terms mf_read_terms(lua_State *L, int index, mf_term_reader *reader) {
  index = lua_absindex(L, index);
  require(L, lua_istable(L, index) && lua_rawlen(L, index) <= MOST_TERMS);
  int count = (int)lua_rawlen(L, index);
  const mf_term **items = (const mf_term **)allocate(L, reader, (size_t)count, sizeof(mf_term *));
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, index, i + 1);
    items[i] = mf_read_term(L, -1, reader);
    lua_pop(L, 1);
  }
  return (mf_terms){items, count, reader->next_id};
}

/* They come as a list of names and values in turn, sorted, so that a rule always builds the same node. */
static void read_attrs(lua_State *L, int index, mf_term_reader *reader, mf_term *term) {
  if (mf_field_push(L, index, "attrs") == LUA_TTABLE) {
    mf_terms pairs = mf_read_terms(L, -1, reader);
    mf_term_attr *attrs = allocate(L, reader, (size_t)pairs.count / 2, sizeof *attrs);
    for (int i = 0; i + 1 < pairs.count; i += 2) {
      require(L, pairs.items[i]->kind == MF_TERM_STRING);
      attrs[term->attr_count++] = (mf_term_attr){pairs.items[i]->name, pairs.items[i + 1]};
    }
    term->attrs = attrs;
  }
  if (mf_field_push(L, index, "other_attrs") == LUA_TTABLE) term->other_attrs = mf_read_term(L, -1, reader);
  require(L, !term->other_attrs || term->other_attrs->kind == MF_TERM_VARIABLE);
  lua_pop(L, 2);
}

static void read_op(lua_State *L, int index, mf_term_reader *reader, mf_term *term) {
  const mf_ruleset *set = reader->set;
  int definition = field_integer(L, index, "definition");
  term->domain = mf_field_text(L, index, "domain", reader->arena);
  term->version = field_integer(L, index, "version");
  require(L, term->name && term->domain && definition <= set->definitions.count &&
                 term->count <= MF_MAX_TERM_ARGS);
  term->definition = definition ? set->definitions.items[definition - 1] : NULL;
  term->op = definition ? &term->definition->op
                        : mf_op_find(set->host_ops, term->domain, term->name, MF_NEWEST_OPSET);
}

static bool has_arg(const mf_term *term, mf_term_kind kind) {
  return term->count == 1 && term->args[0]->kind == kind;
}

static bool fits_notation(const mf_term *term) {
  const mf_notation *notation = term->notation;
  if (!notation) return term->kind == MF_TERM_VIEW && term->count == 1 && !term->index;
  if (term->kind == MF_TERM_SHAPED) return term->count == 1 && !notation->is_view;
  if (!notation->is_view) return false;
  if (term->kind == MF_TERM_VIEW)
    return term->count == 1 && term->index <= mf_notation_parts(notation, &notation->to);
  if (term->kind == MF_TERM_REPEATED)
    return has_arg(term, MF_TERM_VARIABLE) && mf_notation_lone_repeat(notation) >= 0;
  return term->count > 1 && term->count <= MF_MAX_TERM_ARGS && !notation->slices &&
         term->count == mf_notation_parts(notation, &notation->from);
}

static bool lists_axes(const mf_term *list, int rank) {
  for (int i = 0; i < list->count; i++)
    if (!list->args[i]->is_integer || fabs(list->args[i]->number) > rank) return false;
  return list->count <= MF_MAX_RANK;
}

/* Reads the fields of the term's kind, and checks all that the matcher and the builder rely on. */
static void read_kind(lua_State *L, int index, mf_term_reader *reader, mf_term *term) {
  switch (term->kind) {
  case MF_TERM_OP: read_op(L, index, reader, term); break;
  case MF_TERM_VARIABLE:
    term->is_size = mf_field_flag(L, index, "is_size");
    require(L, term->name && !term->count);
    break;
  case MF_TERM_OUTPUT:
    term->index = field_integer(L, index, "index") - 1;
    require(L, has_arg(term, MF_TERM_OP) && term->index >= 0 && term->index < MF_MAX_TERM_OUTPUTS);
    break;
  case MF_TERM_GUARD:
    term->guard = term->name ? mf_guard_find(term->name) : NULL;
    require(L, term->guard && (term->count == 1 || term->count == 2));
    break;
  case MF_TERM_SHAPED:
  case MF_TERM_VIEW:
  case MF_TERM_JOIN:
  case MF_TERM_REPEATED:
    term->notation = term->name ? mf_ruleset_notation(L, reader->set, term->name) : NULL;
    term->index = term->kind == MF_TERM_VIEW ? field_integer(L, index, "index") : 0;
    require(L, fits_notation(term));
    break;
  case MF_TERM_ALIGNED:
    term->index = field_integer(L, index, "index");
    require(L, term->name && term->count == 5 && lists_axes(term->args[4], term->index));
    break;
  case MF_TERM_TYPED:
    term->type = term->name ? mf_type_named(term->name) : MF_UNDEFINED;
    if (!term->type)
      luaL_error(L, "%s:%d: there is no element type \"%s\"", term->file, term->line, term->name);
    require(L, term->count == 1);
    break;
  case MF_TERM_SCALAR:
  case MF_TERM_MANY: require(L, has_arg(term, MF_TERM_VARIABLE)); break;
  case MF_TERM_SHORTEST: require(L, has_arg(term, MF_TERM_VIEW)); break;
  case MF_TERM_ELEMENTWISE:
  case MF_TERM_FOLDED:
  case MF_TERM_OPTIONAL: require(L, term->count == 1); break;
  case MF_TERM_REPLAY: require(L, term->count == 3); break;
  case MF_TERM_AGAIN:
  case MF_TERM_CALL: require(L, term->count >= 1); break;
  case MF_TERM_PARAMETER: require(L, term->name && !term->count); break;
  case MF_TERM_FUNCTION:
    term->index = field_integer(L, index, "index");
    require(L, term->index < term->count);
    for (int i = 0; i < term->index; i++) require(L, term->args[i]->kind == MF_TERM_PARAMETER);
    break;
  case MF_TERM_RESHAPE:
  case MF_TERM_EITHER:
    term->by_opset = mf_field_flag(L, index, "by_opset");
    require(L, term->count == 2 && (!term->by_opset || term->args[0]->kind == MF_TERM_OP));
    break;
  default: break;
  }
}

static mf_term_kind kind_of(lua_State *L, int index) {
  static const char *const names[] = {[MF_TERM_VARIABLE] = "variable",
                                      [MF_TERM_LIST] = "list",
                                      [MF_TERM_OP] = "op",
                                      [MF_TERM_OUTPUT] = "output",
                                      [MF_TERM_EITHER] = "either",
                                      [MF_TERM_OPTIONAL] = "optional",
                                      [MF_TERM_SCALAR] = "scalar",
                                      [MF_TERM_MANY] = "many",
                                      [MF_TERM_GUARD] = "guard",
                                      [MF_TERM_SHAPED] = "shaped",
                                      [MF_TERM_VIEW] = "view",
                                      [MF_TERM_SHORTEST] = "shortest",
                                      [MF_TERM_RESHAPE] = "reshape",
                                      [MF_TERM_SHAPE] = "shape",
                                      [MF_TERM_TYPED] = "typed",
                                      [MF_TERM_REPLAY] = "replay",
                                      [MF_TERM_FUNCTION] = "function",
                                      [MF_TERM_PARAMETER] = "parameter",
                                      [MF_TERM_CALL] = "call",
                                      [MF_TERM_JOIN] = "join",
                                      [MF_TERM_REPEATED] = "repeated",
                                      [MF_TERM_ALIGNED] = "aligned",
                                      [MF_TERM_ELEMENTWISE] = "elementwise",
                                      [MF_TERM_AGAIN] = "again",
                                      [MF_TERM_FOLDED] = "folded"};
  require(L, mf_field_push(L, index, "kind") == LUA_TSTRING);
  const char *name = lua_tostring(L, -1);
  int kind = 0;
  while (kind < MF_COUNT(names) && !(names[kind] && mf_same_name(names[kind], name))) kind++;
  require(L, kind < MF_COUNT(names));
  return (mf_term_kind)kind;
}

static void read_table(lua_State *L, int index, mf_term_reader *reader, mf_term *term) {
  term->kind = kind_of(L, index);
  term->name = mf_field_text(L, index, "name", reader->arena);
  term->depth = field_integer(L, index, "depth");
  const char *file = mf_field_text(L, index, "file", reader->arena);
  if (file) term->file = file, term->line = field_integer(L, index, "line");
  const mf_term *outer = reader->place;
  reader->place = term;
  if (mf_field_push(L, index, "args") != LUA_TNIL) {
    mf_terms args = mf_read_terms(L, -1, reader);
    term->args = args.items;
    term->count = args.count;
  }
  lua_pop(L, 2);
  read_attrs(L, index, reader, term);
  reader->place = outer;
  read_kind(L, index, reader, term);
}

static void read_handle(lua_State *L, int index, mf_term_reader *reader, mf_term *term) {
  mf_tensor tensor;
  if (mf_lua_to_tensor(L, index, &tensor)) {
    mf_tensor *kept = allocate(L, reader, 1, sizeof *kept);
    mf_error err;
    mf_lua_check_status(
        L, mf_constant_read(mf_lua_check_constant(L, index, MF_UNDEFINED, reader->arena), kept, &err), &err);
    term->kind = MF_TERM_TENSOR;
    term->tensor = kept;
    return;
  }
  if (mf_lua_class_of(L, index) == &mf_lua_graph_class) {
    term->kind = MF_TERM_GRAPH;
    term->graph = mf_lua_check_graph(L, index);
    if (!term->graph->owner || term->graph->owner->graph != reader->graph)
      luaL_error(L, "%s:%d: the graph is no attribute of a node here", term->file, term->line);
    return;
  }
  term->value = mf_lua_to_value(L, index);
  term->kind = term->value ? MF_TERM_VALUE : MF_TERM_SIZE;
  require(L, reader->graph && (term->value || mf_lua_to_dim(L, index, &term->size)));
  if (term->value &&
      (term->value->graph->model != reader->graph->model || !mf_graph_sees(reader->graph, term->value)))
    luaL_error(L, "%s:%d: value \"%s\" is not in scope here", term->file, term->line, term->value->name);
}

static const mf_term *copy_in(lua_State *L, int table, int index) {
  if (!table) return NULL;
  lua_pushvalue(L, index);
  lua_rawget(L, table);
  const mf_term *copy = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return copy;
}

const mf_term *mf_read_term(lua_State *L, int index, mf_term_reader *reader) {
  index = lua_absindex(L, index);
  luaL_checkstack(L, 8, NULL);
  int type = lua_type(L, index);
  const mf_term *copy = type == LUA_TTABLE ? copy_in(L, reader->known, index) : NULL;
  if (!copy && type == LUA_TTABLE) copy = copy_in(L, reader->inherited, index);
  if (copy) return copy;
  mf_term *term = allocate(L, reader, 1, sizeof *term);
  *term = (mf_term){.id = reader->next_id++, .file = reader->place->file, .line = reader->place->line};
  if (++reader->depth > DEEPEST_TERM || reader->next_id > MOST_TERMS)
    luaL_error(L, "%s:%d: an expression may be %d deep and have %d parts", term->file, term->line,
               DEEPEST_TERM, MOST_TERMS);
  if (type == LUA_TNUMBER) {
    term->kind = MF_TERM_NUMBER;
    term->is_integer = lua_isinteger(L, index);
    term->number = lua_tonumber(L, index);
    term->size = mf_dim_of(term->is_integer ? lua_tointeger(L, index) : 0);
  } else if (type == LUA_TSTRING) {
    term->kind = MF_TERM_STRING;
    term->name = mf_lua_check_text(L, index, reader->arena);
  } else if (type == LUA_TUSERDATA) {
    read_handle(L, index, reader, term);
  } else if (type == LUA_TTABLE) {
    read_table(L, index, reader, term);
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, term);
    lua_rawset(L, reader->known);
  }
  reader->depth--;
  return term;
}
