/* From a loop's instructions to its chain: links that each work on the vectors in hand. A result stays in
 * registers for the next link, and is kept in memory only if a later one needs it. */
#include "kernels/program/loop.h"

enum { NOTHING = -1 };

typedef struct {
  mf_loop *loop;
  mf_arena *arena;
  int in_hand;  /* the instruction whose result the registers hold */
  int *readers; /* for each instruction, how many operands are still to read it */
} chaining;

/* The opcode that gives the same result from swapped operands, or MF_DO_NONE. */
static mf_opcode swapped(mf_opcode opcode) {
  switch (opcode) {
  case MF_DO_ADD:
  case MF_DO_MUL:
  case MF_DO_MAX:
  case MF_DO_MIN:
  case MF_DO_EQUAL:
  case MF_DO_UNEQUAL: return opcode;
  case MF_DO_SUB: return MF_DO_SUB_FROM;
  case MF_DO_DIV: return MF_DO_DIV_INTO;
  case MF_DO_LESS: return MF_DO_GREATER;
  case MF_DO_GREATER: return MF_DO_LESS;
  case MF_DO_AT_MOST: return MF_DO_AT_LEAST;
  case MF_DO_AT_LEAST: return MF_DO_AT_MOST;
  default: return MF_DO_NONE;
  }
}

static void add_link(const chaining *c, mf_opcode opcode, int operand, const mf_instruction *instruction) {
  const bool uniform =
      operand != NOTHING && operand < c->loop->code.count && c->loop->code.items[operand].is_uniform;
  (void)MF_PUSH(c->arena, &c->loop->chain,
                (mf_link){MF_LINK_CODE(opcode, uniform), operand == NOTHING ? 0 : operand, instruction, 0});
}

static void take(chaining *c, int index) {
  if (c->in_hand != index) add_link(c, MF_DO_TAKE, c->in_hand = index, NULL);
}

static void add_instruction(chaining *c, int index) {
  const mf_instruction *instruction = &c->loop->code.items[index];
  mf_opcode opcode = instruction->opcode;
  int first = instruction->operands[0],
      second = instruction->operand_count > 1 ? instruction->operands[1] : NOTHING;
  if (opcode == MF_DO_MUL && first == second) {
    opcode = MF_DO_SQUARE;
    second = NOTHING;
    c->readers[first]--;
  } else if (second == c->in_hand && second != NOTHING && swapped(opcode)) {
    opcode = swapped(opcode);
    second = first;
    first = c->in_hand;
  }
  if (opcode == MF_DO_EXP && c->loop->code.items[first].bounds.high <= 88) opcode = MF_DO_SMALL_EXP;
  c->readers[first]--;
  const int held = c->in_hand;
  if (held != NOTHING && c->readers[held] > 0 && !mf_is_source(c->loop->code.items[held].opcode))
    add_link(c, MF_DO_KEEP, held, NULL);
  take(c, first);
  add_link(c, opcode, second, instruction);
  c->in_hand = index;
}

/* Does a product of two sources, and the next instruction, in one link, if that adds it to what is in hand.
 */
static bool add_product(chaining *c, int index) {
  const mf_instruction *code = c->loop->code.items, *product = &code[index], *sum = product + 1;
  if (product->opcode != MF_DO_MUL || index + 1 == c->loop->code.count || c->readers[index] != 1)
    return false;
  const int flip = code[product->operands[0]].is_uniform, factor = product->operands[flip],
            other = product->operands[!flip];
  if ((sum->opcode != MF_DO_ADD && sum->opcode != MF_DO_SUB) || sum->operands[0] != c->in_hand ||
      sum->operands[1] != index || c->readers[c->in_hand] != 1 || !mf_is_source(code[factor].opcode) ||
      !mf_is_source(code[other].opcode) || code[factor].is_uniform)
    return false;
  add_link(c, sum->opcode == MF_DO_ADD ? MF_DO_ADD_PRODUCT : MF_DO_SUB_PRODUCT, other, sum);
  if (!c->arena->failed) c->loop->chain.items[c->loop->chain.count - 1].factor = factor;
  c->in_hand = index + 1;
  return true;
}

bool mf_chain_loop(mf_loop *loop, mf_arena *arena, mf_arena *scratch) {
  chaining c = {loop, arena, NOTHING, MF_NEW(scratch, int, loop->code.count)};
  if (!c.readers) return false;
  MF_EACH (instruction, &loop->code)
    for (int i = 0; i < instruction->operand_count; i++) c.readers[instruction->operands[i]]++;
  for (int i = 0; i < loop->code.count; i++)
    if (i != c.in_hand && !mf_is_source(loop->code.items[i].opcode) && !add_product(&c, i))
      add_instruction(&c, i);
  take(&c, loop->code.count - 1);

  const int result = loop->code.count;
  const bool folds_columns = loop->fold && mf_loop_shape(loop)->strides[loop->column_axis] == 0;
  add_link(&c, folds_columns ? MF_DO_FOLD : loop->fold ? MF_DO_FOLD_INTO : MF_DO_STORE, result, NULL);

  return !arena->failed;
}
