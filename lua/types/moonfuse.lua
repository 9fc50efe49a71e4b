---@meta moonfuse
-- The module `moonfuse`, for editors that use LuaLS. docs/lua.md is its manual.
-- luacheck: no unused args, ignore 241

---@alias moonfuse.Type "float32"|"float16"|"bfloat16"|"float64"|"int64"|"int32"|"int8"|"uint8"|"bool"|string
---@alias moonfuse.Size integer|moonfuse.Dim
---@alias moonfuse.Elements number|boolean|moonfuse.Elements[]
---@alias moonfuse.Attr number|boolean|string|moonfuse.Tensor|moonfuse.Graph|number[]|string[]|moonfuse.Tensor[]

---A size that is not fixed. `==`, `<` and `<=` are true only where they are proved.
---@class moonfuse.Dim
---@operator add(moonfuse.Size): moonfuse.Size
---@operator sub(moonfuse.Size): moonfuse.Size
---@operator mul(moonfuse.Size): moonfuse.Size
---@operator idiv(moonfuse.Size): moonfuse.Size
---@operator mod(moonfuse.Size): moonfuse.Size
---@operator unm: moonfuse.Size

---@class moonfuse.Value
---@field name string
---@field type? moonfuse.Type
---@field rank? integer
---@field shape? moonfuse.Size[]
---@field declared_shape? moonfuse.Size[] What the file says, which may be less than `shape`, or stale.
---@field count? moonfuse.Size Of its elements.
---@field elements? moonfuse.Size[] The contents of a small integer tensor, such as a shape.
---@field producer? moonfuse.Node
---@field op? string The producer's op.
---@field index? integer Among the producer's outputs, from 1.
---@field graph moonfuse.Graph
---@field readers moonfuse.Node[] Each once; those in subgraphs too.
---@field is_input boolean
---@field is_output boolean
---@field is_constant boolean
---@field tensor? moonfuse.Tensor A constant's values, read on demand.
---@field number? number The element of a constant that has just one.
---@field [integer] moonfuse.Value? The producer's output of that number.
local Value = {}

---Makes all that reads this value read `other`, and removes what is then unread.
---@param other moonfuse.Value
---@return boolean changed
function Value:replace_with(other) end

---@class moonfuse.Axis
---@field label integer Axes with one label are one axis of the computation.
---@field role "same"|"broadcast"|"grouped"|"part"

---@class moonfuse.AxisMap
---@field labels integer How many there are.
---@field inputs ((moonfuse.Axis|false)[]|false)[]
---@field outputs ((moonfuse.Axis|false)[]|false)[]

---@class moonfuse.Node
---@field op string
---@field domain string "" for standard ops.
---@field name string
---@field inputs (moonfuse.Value|false)[]
---@field outputs (moonfuse.Value|false)[]
---@field attrs table<string, moonfuse.Attr> Defaults included.
---@field metadata table<string, string>
---@field graph moonfuse.Graph
---@field subgraphs moonfuse.Graph[]
---@field made_by? string The rule that made it since the model was loaded.
---@field callee? moonfuse.Function
---@field is_known boolean Whether moonfuse knows its op, and the node is a valid use of it.
---@field has_formula boolean Whether it can be part of a compiled region, or of a function of attention.
---@field removed boolean The one field that a removed node still answers.
local Node = {}

---@param name string
---@param value? moonfuse.Attr nil removes the attribute.
function Node:set_attr(name, value) end

---@param position integer
---@param value? moonfuse.Value|false nil or false makes the input absent.
function Node:set_input(position, value) end

---Removes a node whose outputs nothing reads, and what is then unread.
function Node:remove() end

---Replaces a call by a copy of its function's body.
---@return moonfuse.Node[] copies
function Node:inline() end

---Computes the outputs from constant inputs.
---@param max_elements? integer The largest output allowed.
---@return (moonfuse.Tensor|false)[]? outputs
---@return string? why_not
function Node:evaluate(max_elements) end

---@return moonfuse.AxisMap?
function Node:axes() end

---@class moonfuse.Graph
---@field model moonfuse.Model
---@field name string
---@field inputs moonfuse.Value[]
---@field outputs moonfuse.Value[]
---@field initializers moonfuse.Value[]
---@field owner? moonfuse.Node The node that has this graph as an attribute.
---@field node_count integer
local Graph = {}

---The nodes that the graph has now, in running order, less those that are removed meanwhile.
---@param op? string
---@param domain? string
---@return fun(): moonfuse.Node?
function Graph:nodes(op, domain) end

---Searches this graph and those around it.
---@param name string
---@return moonfuse.Value?
function Graph:value(name) end

---A node without a name goes by that of its first output.
---@param name string
---@return moonfuse.Node?
function Graph:node(name) end

---@param domain? string
---@return integer?
function Graph:opset(domain) end

---@param op string
---@param inputs? (moonfuse.Value|false)[]
---@param attrs? table<string, moonfuse.Attr>
---@param options? {domain?: string, outputs?: integer|string[], name?: string}
---@return moonfuse.Value ...
function Graph:add(op, inputs, attrs, options) end

---@param values moonfuse.Tensor|moonfuse.Elements
---@param type? moonfuse.Type
---@param name? string
---@return moonfuse.Value
function Graph:constant(values, type, name) end

---@param name string
---@param type moonfuse.Type
---@param shape (moonfuse.Size|string)[]
---@return moonfuse.Value
function Graph:add_input(name, type, shape) end

---@param value moonfuse.Value
function Graph:add_output(value) end

---The output keeps its name.
---@param position integer
---@param value moonfuse.Value
function Graph:set_output(position, value) end

---@class moonfuse.Function
---@field name string
---@field domain string
---@field body moonfuse.Graph

---@class moonfuse.Segment
---@field nodes moonfuse.Node[]
---@field scheduler string
---@field refusals table<string, string> Why each earlier scheduler declined.
---@field depth integer 0 in the main graph.

---@class moonfuse.Model
---@field graph moonfuse.Graph
---@field functions moonfuse.Function[]
---@field metadata table<string, string>
---@field node_count integer In subgraphs and functions too.
local Model = {}

---The main graph, the bodies of functions, and all graphs nested in those.
---@return moonfuse.Graph[]
function Model:graphs() end

---As Graph:nodes, over all graphs.
---@param op? string
---@param domain? string
---@return fun(): moonfuse.Node?
function Model:nodes(op, domain) end

---Changes the version only: converting the nodes is up to the caller.
---@param domain string
---@param version integer
function Model:set_opset(domain, version) end

---Turns Constant nodes into initializers, and stores equal constants once.
function Model:share_constants() end

---Brings all types and shapes up to date with the edits. Not in rule files, as the methods below.
function Model:infer() end

---A model that can be changed apart from this one. The two share their weights.
---@return moonfuse.Model
function Model:copy() end

---@param path string
function Model:save(path) end

---@return string # The contents of an ONNX file.
function Model:bytes() end

---@param options? {shapes?: boolean, max_elements?: integer}
---@return string # ONNX's textual syntax.
function Model:text(options) end

---@param feeds table<string, moonfuse.Tensor>
---@param options? {threads?: integer}
---@return table<string, moonfuse.Tensor>
function Model:run(feeds, options) end

---@param options? {sizes?: table<string, integer>, seed?: integer}
---@return table<string, moonfuse.Tensor> feeds
function Model:sample(options) end

---@return moonfuse.Segment[]
function Model:plan() end

---Frees the model now. Its handles then raise errors.
function Model:close() end

---@class moonfuse.Tensor
---@field type moonfuse.Type
---@field rank integer
---@field shape integer[]
---@field count integer
---@field [integer] moonfuse.Tensor|number A view of that position of the first axis, or an element.
---@operator len: integer
local Tensor = {}

---@return moonfuse.Elements
function Tensor:totable() end

---A view where the elements lie in order, and otherwise a copy.
---@param shape integer[] One size may be -1.
---@return moonfuse.Tensor
function Tensor:reshape(shape) end

---@param order? integer[] Axes, from 0; reversed by default.
---@return moonfuse.Tensor view
function Tensor:transpose(order) end

---@param axis integer From 0.
---@param first integer From 1.
---@param last? integer Included.
---@return moonfuse.Tensor view
function Tensor:slice(axis, first, last) end

---@return moonfuse.Tensor
function Tensor:copy() end

---@param type moonfuse.Type
---@return moonfuse.Tensor copy
function Tensor:cast(type) end

---@return string # Row-major, as ONNX's raw_data.
function Tensor:bytes() end

---@class moonfuse.Finding
---@field text string
---@field nodes string[]
---@field file? string
---@field line? integer

---@class moonfuse.Outcome
---@field applied integer
---@field rejected integer
---@field unchecked integer
---@field trusted integer How many of `applied` were not checked.
---@field file? string
---@field line? integer
---@field rejections moonfuse.Finding[]
---@field doubts moonfuse.Finding[] Why rewrites stayed unchecked.
---@field unreached moonfuse.Finding[] What the checks of applied rewrites could not try.
---@field unbuilt moonfuse.Finding[] Why a replacement could not be built.
---@field matches moonfuse.Finding[] Only for the rule being explained.
---@field misses moonfuse.Finding[] Only for the rule being explained.

---`tostring` gives the summary that the command prints.
---@class moonfuse.Report
---@field weight_bytes {before: integer, after: integer}
---@field ops table<string, {before: integer, after: integer}>
---@field tallies table<string, {count: integer, of: integer}>
---@field nodes {before: integer, after: integer}
---@field rules table<string, moonfuse.Outcome>
---@field notes moonfuse.Finding[]

---@alias moonfuse.Rules string|{text: string, name?: string}

---@class moonfuse.EngineOptions
---@field rules? moonfuse.Rules|moonfuse.Rules[]
---@field builtin? boolean True by default.
---@field memory? integer Bytes.
---@field seconds? number
---@field log? fun(line: string) Gets what rules print; `print` by default.

---@class moonfuse.RewriteOptions
---@field target? "ort"|"cpu"|"cuda"|"onnx"|"moonfuse"|"executor"|string
---@field check? boolean True by default.
---@field explain? string A rule whose matches and misses the report is to list.
---@field skip? string|string[] Rules to leave out.
---@field assume? string|string[] Conditions on the inputs that are granted.
---@field sizes? table<string, integer> Named sizes of the inputs to fix.
---@field shapes? table<string, (integer|string)[]> New shapes for inputs.
---@field inputs? string|string[] Keeps only the graph after these values.
---@field outputs? string|string[] Keeps only the graph before these values.
---@field opset? integer
---@field stage? "cleanup"|"raise"|"absorb"|"lower"|"finish" The last one to run.
---@field runtime? string "ort" or a libonnxruntime.so, for checks of the ops that moonfuse cannot run.

---@class moonfuse.Options: moonfuse.EngineOptions, moonfuse.RewriteOptions

---@class moonfuse.Engine
local Engine = {}

---Rewrites the model in place.
---@param model moonfuse.Model
---@param options? moonfuse.RewriteOptions
---@return moonfuse.Report
function Engine:rewrite(model, options) end

---Reads the rules again. After a failure the last good ones stay.
---@return true? reloaded
---@return string? why_not
function Engine:reload() end

function Engine:close() end

---What the functions of mf.sdpa compute with. It has the arithmetic operators, and & | ~ for and, or and not.
---@class moonfuse.Term
---@field eq fun(a: moonfuse.Term, b: moonfuse.Term|number): moonfuse.Term
---@field ne fun(a: moonfuse.Term, b: moonfuse.Term|number): moonfuse.Term
---@field lt fun(a: moonfuse.Term, b: moonfuse.Term|number): moonfuse.Term
---@field le fun(a: moonfuse.Term, b: moonfuse.Term|number): moonfuse.Term
---@field gt fun(a: moonfuse.Term, b: moonfuse.Term|number): moonfuse.Term
---@field ge fun(a: moonfuse.Term, b: moonfuse.Term|number): moonfuse.Term
---@field max fun(a: moonfuse.Term, b: moonfuse.Term|number): moonfuse.Term
---@field min fun(a: moonfuse.Term, b: moonfuse.Term|number): moonfuse.Term
---@field where fun(condition: moonfuse.Term, yes: moonfuse.Term|number, no: moonfuse.Term|number): moonfuse.Term
---@field abs fun(a: moonfuse.Term): moonfuse.Term
---@field sqrt fun(a: moonfuse.Term): moonfuse.Term
---@field floor fun(a: moonfuse.Term): moonfuse.Term
---@field ceil fun(a: moonfuse.Term): moonfuse.Term
---@field exp fun(a: moonfuse.Term): moonfuse.Term
---@field log fun(a: moonfuse.Term): moonfuse.Term
---@field log1p fun(a: moonfuse.Term): moonfuse.Term
---@field sin fun(a: moonfuse.Term): moonfuse.Term
---@field cos fun(a: moonfuse.Term): moonfuse.Term
---@field tanh fun(a: moonfuse.Term): moonfuse.Term
---@field erf fun(a: moonfuse.Term): moonfuse.Term
---@field sigmoid fun(a: moonfuse.Term): moonfuse.Term

---@alias moonfuse.TermFunction fun(...: moonfuse.Term): moonfuse.Term|number

---@class moonfuse.SdpaArguments
---@field q moonfuse.Tensor [B, H, S, D]
---@field k moonfuse.Tensor [B, Hkv, L, D]
---@field v moonfuse.Tensor [B, Hkv, L, Dv]
---@field mask? moonfuse.Tensor Floats are added; true keeps.
---@field past_key? moonfuse.Tensor
---@field past_value? moonfuse.Tensor
---@field scale? number 1 / sqrt(D) by default.
---@field softcap? number
---@field mask_fill? number
---@field causal? boolean
---@field offset? integer By default, the last query sits at the last key.
---@field window? integer
---@field dead_row? "nan"|"zero"|"runtime"
---@field score? moonfuse.TermFunction Of (s, b, h, i, j): the new score.
---@field keep? moonfuse.TermFunction Of (b, h, i, j): whether query i sees key j.
---@field weights? moonfuse.TermFunction Of (s, b, h, i, j): the weight, in place of the softmax.
---@field sinks? moonfuse.Tensor Broadcasts to [B, H, S, 1].
---@field y? moonfuse.Tensor
---@field logsumexp? moonfuse.Tensor|boolean
---@field present_key? moonfuse.Tensor|boolean
---@field present_value? moonfuse.Tensor|boolean
---@field threads? integer

---@class moonfuse.MultiheadArguments
---@field query? moonfuse.Tensor [B, S, H*D]
---@field key? moonfuse.Tensor [B, L, H*D]
---@field value? moonfuse.Tensor [B, L, H*Dv]
---@field stacked_query_key? moonfuse.Tensor [B, S, H, 2, D]
---@field stacked_key_value? moonfuse.Tensor [B, L, H, 2, D]
---@field stacked_query_key_value? moonfuse.Tensor [B, S, H, 3, D]
---@field bias? moonfuse.Tensor
---@field mask? moonfuse.Tensor
---@field mask_type? "none"|"key_length"|"key_end_start"|"key_query_start_end"|"boolean"
---@field mask_filter_value? number
---@field relative_position_bias? moonfuse.Tensor
---@field past_key? moonfuse.Tensor
---@field past_value? moonfuse.Tensor
---@field head_count? integer
---@field scale? number
---@field output? moonfuse.Tensor
---@field present_key? moonfuse.Tensor|boolean
---@field present_value? moonfuse.Tensor|boolean
---@field threads? integer

---@class moonfuse
local mf = {}

---@type string
mf.version = ""

---@param subject any
---@return "model"|"function"|"graph"|"node"|"value"|"dim"|"tensor"|"engine"|nil
function mf.type(subject) end

---Any value as text for people, with the contents of tables.
---@param subject any
---@return string
function mf.inspect(subject) end

---@param elements moonfuse.Elements
---@param type? moonfuse.Type By default int64, float32 or bool, as the elements suggest.
---@param shape? integer[] Reshapes a list, and repeats a single number.
---@return moonfuse.Tensor
function mf.tensor(elements, type, shape) end

---@param shape integer[]
---@param type? moonfuse.Type float32 by default.
---@return moonfuse.Tensor
function mf.zeros(shape, type) end

---Draws from the standard normal distribution.
---@param shape integer[]
---@param type? moonfuse.Type float32 by default.
---@param seed? integer
---@return moonfuse.Tensor
function mf.random(shape, type, seed) end

---@param bytes string
---@param type moonfuse.Type
---@param shape integer[]
---@return moonfuse.Tensor
function mf.from_bytes(bytes, type, shape) end

---@param tensors moonfuse.Tensor[]
---@param axis integer From 0.
---@return moonfuse.Tensor
function mf.concat(tensors, axis) end

---@param expected moonfuse.Tensor
---@param found moonfuse.Tensor
---@param tolerance? {absolute?: number, relative?: number} By default, what suits the expected type.
---@return boolean agree
---@return string? difference
function mf.compare(expected, found, tolerance) end

---Not in rule files, as the functions below.
---@param path string
---@return moonfuse.Model
function mf.load(path) end

---@param bytes string The contents of an ONNX file.
---@param folder? string Where its external data is.
---@return moonfuse.Model
function mf.decode(bytes, folder) end

---@param text string ONNX's textual syntax.
---@param source? string What errors call the text.
---@return moonfuse.Model
function mf.parse(text, source) end

---@param options? moonfuse.EngineOptions
---@return moonfuse.Engine
function mf.engine(options) end

---Rewrites the model in place, with an engine made for this call.
---@param model moonfuse.Model
---@param options? moonfuse.Options
---@return moonfuse.Report
function mf.rewrite(model, options) end

---@param arguments moonfuse.SdpaArguments
---@return moonfuse.Tensor y
---@return moonfuse.Tensor? logsumexp
---@return moonfuse.Tensor? present_key
---@return moonfuse.Tensor? present_value
function mf.sdpa(arguments) end

---An element of a tensor, in a function of mf.sdpa. Indices count from 0, as positions do, or from the end.
---@param tensor moonfuse.Tensor
---@param ... moonfuse.Term|integer
---@return moonfuse.Term
function mf.element(tensor, ...) end

---@param arguments moonfuse.MultiheadArguments
---@return moonfuse.Tensor output
---@return moonfuse.Tensor? present_key
---@return moonfuse.Tensor? present_value
function mf.multihead_attention(arguments) end

---@class moonfuse.TrialOptions
---@field feed? table<string, moonfuse.Tensor> The inputs; without it they are made up.
---@field sizes? table<string, integer> Of made-up inputs.
---@field seed? integer
---@field threads? integer
---@field runtime? string "ort" or a libonnxruntime.so; by default, moonfuse's own executor.

---@class moonfuse.VerifyOptions: moonfuse.TrialOptions
---@field provider? boolean|string[] Runs the second model with the provider, and with these rule files.
---@field atol? number
---@field rtol? number

---Runs both models on the same inputs.
---@param a moonfuse.Model
---@param b moonfuse.Model
---@param options? moonfuse.VerifyOptions
---@return boolean agree
---@return table result The command's JSON; `tostring` gives its text.
function mf.verify(a, b, options) end

---@class moonfuse.BenchOptions: moonfuse.TrialOptions
---@field provider? boolean|string[] Runs the last model with the provider, and with these rule files.
---@field seconds? number
---@field segments? boolean

---Times one model, or two in turns.
---@param model moonfuse.Model
---@param other? moonfuse.Model
---@param options? moonfuse.BenchOptions
---@return table result The command's JSON; `tostring` gives its text.
---@overload fun(model: moonfuse.Model, options: moonfuse.BenchOptions): table
function mf.bench(model, other, options) end

---@class moonfuse.SuggestOptions: moonfuse.TrialOptions
---@field target? string
---@field rules? moonfuse.Rules|moonfuse.Rules[]
---@field builtin? boolean
---@field seconds? number

---Ranks the regions that a further fusion could speed up. The model stays as it is.
---@param model moonfuse.Model
---@param options? moonfuse.SuggestOptions
---@return table result The command's JSON; `tostring` gives its text.
function mf.suggest(model, options) end

---@alias moonfuse.ShowOptions {format?: "txt"|"dot"|"svg"|"html", around?: string, radius?: integer, fold?: boolean}

---@param model moonfuse.Model
---@param after? moonfuse.Model What rewriting made of it.
---@param options? moonfuse.ShowOptions
---@return string picture
---@overload fun(model: moonfuse.Model, options: moonfuse.ShowOptions): string
function mf.show(model, after, options) end

---Writes a rule file that matches the subgraph between the named values.
---@param model moonfuse.Model
---@param from string|string[]
---@param to string|string[]
---@return string rule
---@return string remarks How often it matches.
function mf.draft(model, from, to) end

---Runs the examples that rule files carry.
---@param rules moonfuse.Rules|moonfuse.Rules[]
---@return table result The command's JSON; `tostring` gives its text.
function mf.test(rules) end

---@return number # Seconds on a monotonic wall clock.
function mf.clock() end

---The loop of `moonfuse lua`: reads statements and expressions, and shows their results.
---@param terminal {read: function, show: function, complain: function, call: function}
---@param globals table
function mf.prompt(terminal, globals) end

---In a rule file: the functions that the engine's host has given it.
---@type table<string, function>
mf.host = {}

return mf
