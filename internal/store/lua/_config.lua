-- Put before the scripts that write a config.
-- KEYS: the config's hash, history and recent writes; the config index.
-- ARGV starts with: token, name, channel.

local config, history, writes, index = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local token, name, channel = ARGV[1], ARGV[2], ARGV[3]
local now, micros = clock()

local head = redis.call('HMGET', config, 'v', 'revision', 'tag', 'keys', 'bytes', 'deleted')
local before, after = advance(head[1], token)
local function count(text) return tonumber(text or 0) or 0 end

-- Publishes a change and advances the version. Returns the event.
local function announce(change)
  redis.call('SCARD', index) -- fails on a key of the wrong type
  local event, receivers = publish(channel, before, after, change)
  redis.call('HSET', config, 'v', after)
  redis.call('SADD', index, name)
  if before == '' then
    redis.call('DEL', history, writes)
    -- Every follower has made sure that the config exists. If one listens to a
    -- config that does not, Redis has lost it, and it is about to be written back.
    if receivers > 0 then redis.call('HSET', config, 'lost', now + 1000) end
  end
  return event
end

-- Appends a revision to the history, and drops the oldest past the limits.
local function remember(revision, entry, size)
  local span = redis.call('HMGET', history, 'first', 'last', 'bytes')
  local first, bytes = count(span[1]), count(span[3]) + size
  if not span[1] or count(span[2]) ~= revision - 1 then
    redis.call('DEL', history)
    first, bytes = revision, size
  end
  while first < revision and (revision - first >= HISTORY_REVISIONS or bytes > HISTORY_BYTES) do
    bytes = bytes - count(redis.call('HGET', history, 'size:' .. first))
    redis.call('HDEL', history, 'r:' .. first, 'size:' .. first)
    first = first + 1
  end
  redis.call('HSET', history, 'first', first, 'last', revision, 'bytes', bytes,
    'r:' .. revision, entry, 'size:' .. revision, size)
end

