---@meta _
-- The globals of a rule file, for editors that use LuaLS. docs/rules.md is their manual.
-- luacheck: no unused args, no global

---A piece of a pattern or of a replacement.
---@class moonfuse.Term
---@field [integer] moonfuse.Term The op's output of that number, from 1.
---@operator add(moonfuse.Operand): moonfuse.Term
---@operator sub(moonfuse.Operand): moonfuse.Term
---@operator mul(moonfuse.Operand): moonfuse.Term
---@operator div(moonfuse.Operand): moonfuse.Term
---@operator pow(moonfuse.Operand): moonfuse.Term
---@operator unm: moonfuse.Term
---@operator bor(moonfuse.Operand): moonfuse.Term
---@overload fun(shape: string|table): moonfuse.Term

---@alias moonfuse.Operand moonfuse.Term|moonfuse.Value|moonfuse.Tensor|moonfuse.Dim|number|moonfuse.Operand[]
---@alias moonfuse.Match table<string, any> The variables and sizes of the pattern, by name.

---@class moonfuse.Example
---@field name? string
---@field before string A text graph.
---@field after? string What the rule makes of it; without this, the rule must not match.

---`function rule.NAME(variables)` returns a pattern and its replacement.
rule = {}

---`function op.NAME(inputs, attrs)` returns what a new op computes. `fused.NAME` is then that op.
op = {}

---`function pass.NAME(model)` edits the whole model, once.
---@type table<string, fun(model: moonfuse.Model)>
pass = {}

---`example.RULE{before = ..., after = ...}` is a test that `moonfuse test` runs.
---@type table<string, fun(example: moonfuse.Example)>
example = {}

---The ops of com.microsoft.
ms = {}

---Internal ops, a host's ops, and those that `op.` defines.
---@class moonfuse.FusedOps
---@field [string] fun(...): moonfuse.Term
fused = {}

---The ops of any other domain.
---@param name string
---@param version? integer At which a replacement imports it; by default 1.
---@return table<string, fun(...): moonfuse.Term>
function domain(name, version) end

---Says when the rest of this file runs.
---@param name "cleanup"|"raise"|"absorb"|"lower"|"finish"
function stage(name) end

---@class moonfuse.TargetRecord
---@field parent? string the target whose rules run for this one too, and whose other fields are its defaults
---@field types? string[] the element types that its ops take
---@field ops? table<string, boolean|string[]> such as `["ms.Gelu"] = true`; a list gives that op's own types
---@field prefers? table<string, any>

---Called, it says for which targets the rest of this file runs. `target.NAME = {...}` defines or amends one.
---While rules run, its fields describe the chosen target.
---@class moonfuse.Target
---@field name string
---@field prefers table<string, any>
---@field opset? integer The one that `--opset` asks for.
---@field grants fun(name: string): boolean Whether the user gave `--assume NAME`.
---@field allows fun(op: string, type?: string): boolean
---@field [string] moonfuse.TargetRecord
---@overload fun(...: "ort"|"cpu"|"cuda"|"onnx"|"moonfuse"|"executor"|string|{except?: string, has?: string})
target = {}

---An input that may be absent.
---@param x moonfuse.Operand
---@return moonfuse.Term
function optional(x) end

---Any one-element constant, whose number `c` then is.
---@param c moonfuse.Term A parameter.
---@return moonfuse.Term
function scalar(c) end

---In a pattern, any constant. In a replacement, a literal of the given type.
---@param x moonfuse.Operand|boolean
---@param type? moonfuse.Type
---@return moonfuse.Term
function constant(x, type) end

---Any number of inputs.
---@param xs moonfuse.Term A parameter.
---@return moonfuse.Term
function many(xs) end

---The pattern, with its value bound to `y`.
---@param y moonfuse.Term A parameter.
---@param pattern moonfuse.Operand
---@return moonfuse.Term
function named(y, pattern) end

---`start`, followed by up to `most` steps, which `m[steps]` lists.
---@param steps moonfuse.Term A parameter.
---@param start moonfuse.Operand
---@param most integer
---@param step fun(x: moonfuse.Term, ...: moonfuse.Term): moonfuse.Term
---@return moonfuse.Term
function chain(steps, start, most, step) end

---Any chain of Reshape, Transpose and the like that moves elements so.
---@param x moonfuse.Operand
---@param notation? string Such as "b s (h d) -> b h s d".
---@param sizes? table<string, moonfuse.Operand> Those that the pattern does not tell.
---@return moonfuse.Term
function view(x, notation, sizes) end

---In a pattern, a value that is proved to be `x` with a repeat, though the graph may not hold `x`.
---@param x moonfuse.Term A parameter.
---@param notation string Such as "b h t -> b (h g) t".
---@return moonfuse.Term
function repeated(x, notation) end

---In a replacement, `x` with its axes laid out as those of `later` are.
---@param x moonfuse.Operand
---@param reader moonfuse.Operand A matched value that is computed from `x`, on the way to `later`.
---@param later moonfuse.Operand
---@param notation string Such as "b h s t -> b? h? s t".
---@param sizes table<string, moonfuse.Operand> How the left side groups the axes of `later`.
---@return moonfuse.Term
function aligned(x, reader, later, notation, sizes) end

---Whether an axis of `x` ends up, whole, as that axis of a later value of the match.
---@param x moonfuse.Value
---@param axis integer From 0, or from the end.
---@param later moonfuse.Value
---@param later_axis integer
---@return boolean
function same_axis(x, axis, later, later_axis) end

---What is proved about masks, which broadcast to [..., queries, keys].
analysis = {}

---For a mask whose element depends only on key - query: its values, and the `edges` between them.
---@param mask moonfuse.Value
---@param queries integer|moonfuse.Dim
---@param keys integer|moonfuse.Dim
---@return {[integer]: number, edges: (integer|moonfuse.Dim)[]}?
---@param ones? moonfuse.Value A value to take as all ones.
function analysis.bands(mask, queries, keys, ones) end

---False if each query is proved to have a key at which the mask is neither false nor -inf.
---@param mask moonfuse.Value
---@param queries integer|moonfuse.Dim
---@param keys integer|moonfuse.Dim
---@return boolean
function analysis.can_be_dead(mask, queries, keys) end

---Bounds on the magnitudes of the elements that are finite and not 0.
---@param x moonfuse.Value
---@return {least: number, most: number}
function analysis.magnitudes(x) end

---The least and the greatest element of a constant; -inf and inf if one is NaN.
---@param constant moonfuse.Value
---@return number?, number?
function analysis.range(constant) end

---The two sizes that were broadcast to give this one, if it arose so.
---@param size any
---@return any?, any?
function analysis.broadcast_of(size) end

---The view that `view(x)` matched, in fewer nodes.
---@param matched moonfuse.Term
---@return moonfuse.Term
function shortest(matched) end

---These sizes as a tensor.
---@param sizes (moonfuse.Operand|string)[]
---@return moonfuse.Term
function shape(sizes) end

---`x` with these sizes, by the cheapest op.
---@param x moonfuse.Operand
---@param sizes (moonfuse.Operand|string)[]
---@return moonfuse.Term
function reshape(x, sizes) end

---`to`, computed by the matched nodes again, with `instead` in place of `from`.
---@param to moonfuse.Operand
---@param from moonfuse.Operand
---@param instead moonfuse.Operand
---@return moonfuse.Term
function replay(to, from, instead) end

---The node that makes `value`, built again on other inputs.
---@param value moonfuse.Value
---@param inputs moonfuse.Operand[]
---@return moonfuse.Term
function again(value, inputs) end

---In a pattern: any value that pointwise ops and reshapes compute from `x`, and from anything else; also `x` itself.
---@param x moonfuse.Operand
---@return moonfuse.Term
function elementwise(x) end

---A matched value with the work on constants done: a constant that is computed when it is needed, the branch that
---an If takes, or the turns of a Loop.
---@param y moonfuse.Operand
---@return moonfuse.Term
function folded(y) end

---The result of an op on constants alone.
---@param y moonfuse.Term
---@return moonfuse.Term
function foldable(y) end

---A small integer tensor whose elements inference has worked out.
---@param y moonfuse.Term
---@return moonfuse.Term
function sizes(y) end

---A node that nothing reads. The replacement `false` removes it.
---@param y moonfuse.Term
---@return moonfuse.Term
function unread(y) end

---A value that the earlier value `first` is computed just like.
---@param y moonfuse.Term
---@param first moonfuse.Term A parameter.
---@return moonfuse.Term
function duplicate(y, first) end

---A condition on the match. `explain` shows `why` where it fails.
---@param condition fun(m: moonfuse.Match): any, string?
---@param why string
function need(condition, why) end

---Gives up the match, from a condition, a replacement function or any helper that they call.
---@param why string
---@return any # It does not return, so it can follow `or`.
function decline(why) end

---In a condition: it depends on this value's contents, so the check computes the value rather than sampling it.
---@param value moonfuse.Value
function rely_on(value) end

---The rule holds only where a value meets a condition, and applies only if the user grants it with `--assume NAME`.
---@param name string
---@param value moonfuse.Term|moonfuse.Value|fun(m: moonfuse.Match): moonfuse.Value?
---@param form "ones"|"ones then zeros"|"consecutive"|{min: number?, max: number?}
function assume(name, value, form) end

---The rule approximates.
---@param allowed number The error, relative to an output's magnitude.
function tolerance(allowed) end

---The rule is applied without a check.
---@param why string
function trust(why) end

---The rule is checked where a check can run, and is applied without one elsewhere.
---@param why string
function trust_if_unchecked(why) end

---In a pass: `old:replace_with(new)`, if a check finds the two equal. Otherwise the report says why not.
---@param old moonfuse.Value
---@param new moonfuse.Value
---@return boolean replaced
---@return string? why
function replace_checked(old, new) end

---In a pass that has changed the opset: calls `convert`, and checks that the node still computes what it did.
---A difference is an error.
---@param node moonfuse.Node
---@param opset integer The opset that the node was written for.
---@param convert fun(): moonfuse.Value? Edits the node, or replaces its output and returns the new value.
function convert_checked(node, opset, convert) end

---The report gets a note for each such node that outlasts the rule's stage.
---@param op_name string
---@param heading string
---@param otherwise? string The reason to give where no miss came near.
---@param only? fun(node: moonfuse.Node): any Picks the nodes that are worth a note.
function expect(op_name, heading, otherwise, only) end

---In a pass: adds to the report.
---@param text string
---@param node? moonfuse.Node
function note(text, node) end

---In a pass: adds a line to the head of the summary, as in "Attention blocks fused: 11 of 12".
---@param what string
---@param count integer
---@param total integer
function tally(what, count, total) end

---Whether a model's function stands for one of the internal ops.
---@param callee moonfuse.Function
---@return boolean
function is_internal(callee) end
