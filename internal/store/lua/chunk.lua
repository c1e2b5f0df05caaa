-- Returns one chunk of a large value, and keeps all its chunks for a while, so
-- that followers can read them with plain commands.
--
-- KEYS: the config's hash and chunks.
-- ARGV: key; its write's ID; the value's size; the size of a
--       chunk; the number of the chunk, from 0; how long to keep the chunks.
-- Returns {'ok', bytes from that chunk on}, or {'conflict'} if the key has another value by now.

local config, chunks = KEYS[1], KEYS[2]
local key, write, size, length, wanted = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local label = write .. ' ' .. ARGV[3] .. ' ' .. ARGV[4]

local kept = redis.call('HMGET', chunks, 'of:' .. key, wanted .. ':' .. key)
if kept[1] == label and kept[2] then return {'ok', kept[2]} end

local revision, token = string.match(redis.call('HGET', config, 'm:' .. key) or '', '^(%S*) %S* (%S*)')
if (revision or '') .. ' ' .. (token or '') ~= write or redis.call('HSTRLEN', config, 'k:' .. key) ~= size then
  return {'conflict'}
end
local value = redis.call('HGET', config, 'k:' .. key)
local function slice(first, count) return string.sub(value, first * length + 1, (first + count) * length) end

local stored = allowed('HSET', chunks, 'of:', '') and pcall(function()
  local isNew = redis.call('HLEN', chunks) == 0
  redis.call('HSET', chunks, 'of:' .. key, label)
  if isNew then redis.call('PEXPIRE', chunks, ARGV[6]) end -- never renewed, or old chunks would pile up
  local n = 0
  while n * length < size do
    redis.call('HSET', chunks, n .. ':' .. key, slice(n, 1))
    n = n + 1
  end
  while redis.call('HDEL', chunks, n .. ':' .. key) == 1 do n = n + 1 end -- left by an earlier, longer value
end)
-- No chunks are kept if Redis is full or takes no writes, or for a user who may only read.
-- Each call then passes the whole value through Lua, so it returns several chunks at once.
return {'ok', slice(wanted, stored and 1 or 8)}
