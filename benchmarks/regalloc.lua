-- The Lua workload of regalloc.py: calls, tables, strings, the parser and the collector.
local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end

local function tree(depth)
  return depth == 0 and {} or {left = tree(depth - 1), right = tree(depth - 1)}
end

local function size(node) return node.left and 1 + size(node.left) + size(node.right) or 1 end

local state, numbers, words, counts = 1, {}, {}, {}
for i = 1, 20000 do
  state = (state * 1103515245 + 12345) % 2147483648
  numbers[i], words[i] = state, string.format("w%x", state % 5003)
end
-- Short runs, because table.sort picks the pivots of long ones by the clock.
local medians = 0
for first = 1, #numbers, 100 do
  local run = table.move(numbers, first, first + 99, 1, {})
  table.sort(run)
  medians = medians + run[50]
end
local text = table.concat(words, " ")
for word in text:gmatch("%w+") do counts[word] = (counts[word] or 0) + 1 end

local real, parsed = 0.0, 0
for i = 1, 200000 do real = real + math.sqrt(i) / (i % 7 + 1) end
for i = 1, 1000 do
  parsed = parsed + load(("local t = {%d, x = 2} return t[1] * t.x + #'abc'"):format(i))()
end

print(fibonacci(24), size(tree(14)), medians, counts.w1a, #text:gsub("%d+", "<%0>"), real, parsed)
