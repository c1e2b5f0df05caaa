-- Put before the scripts that write a config.
-- KEYS: the config's hash, history and recent writes; the config index; its declarations.
-- ARGV starts with: token, name, channel.

local config, history, writes, index, declarations = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local token, name, channel = ARGV[1], ARGV[2], ARGV[3]
local now, micros = clock()

local RECIPIENTS = 'rollcall.recipients'
local storedVersion, storedRevision, storedTag, storedKeys, storedBytes, storedTombstones, canaryRef, recipientsMarked, recipients =
  unpack(redis.call('HMGET', config, 'v', 'revision', 'tag', 'keys', 'bytes', 'deleted', 'canary', 's:' .. RECIPIENTS, 'k:' .. RECIPIENTS))
local before, after = advance(storedVersion, token)
local function count(text) return text and tonumber(text) or 0 end

-- Runs a command on a key with any number of arguments, 1,000 at a time. Returns
-- the replies joined, if they are lists.
local function inParts(command, key, args)
  if #args == 0 then return args end
  if #args <= 1000 then return redis.call(command, key, unpack(args)) end
  local replies = {}
  for from = 1, #args, 1000 do
    local reply = redis.call(command, key, unpack(args, from, math.min(from + 999, #args)))
    if type(reply) == 'table' then
      for i = 1, #reply do replies[from + i - 1] = reply[i] end
    end
  end
  return replies
end

-- Decodes what pack has encoded.
local function items(packed)
  local list, at = {}, 1
  while at <= #packed do
    local colon = string.find(packed, ':', at, true)
    at = colon + 1 + tonumber(string.sub(packed, at, colon - 1))
    list[#list + 1] = string.sub(packed, colon + 1, at - 1)
  end
  return list
end

-- Publishes a change, then stores the next version with fields, if given: a list
-- of names and values. Returns the event.
local function announce(change, fields)
  local listed = redis.call('SISMEMBER', index, name) -- fails on a key of the wrong type
  local event, receivers = publish(channel, before, after, change)
  fields = fields or {}
  fields[#fields + 1] = 'v'
  fields[#fields + 1] = after
  inParts('HSET', config, fields)
  if listed == 0 then redis.call('SADD', index, name) end
  if before == '' then
    redis.call('DEL', history, writes)
    -- A binding creates its config before it subscribes. So if a config that did not exist has
    -- subscribers, Redis has lost it, and they are about to write it back.
    if receivers > 0 then redis.call('HSET', config, 'lost', now + 1000) end
  end
  return event
end

-- Reads where the history starts and ends. It fails on a key of the wrong type,
-- so call it before the first write.
local function historySpan()
  local span = redis.call('HMGET', history, 'first', 'last', 'bytes')
  if before == '' or not span[1] then return {} end
  return {first = count(span[1]), last = count(span[2]), bytes = count(span[3])}
end

-- Appends a revision to the history, and drops the oldest past the limits.
-- entry is nil if it is in its place already.
local function remember(span, revision, entry, size)
  if span.last ~= revision - 1 then
    redis.call('DEL', history)
    span.first, span.bytes = revision, 0
  end
  span.last, span.bytes = revision, span.bytes + size
  while span.first < revision and (revision - span.first >= HISTORY_REVISIONS or span.bytes > HISTORY_BYTES) do
    local first = tostring(span.first)
    span.bytes = span.bytes - count(redis.call('HGET', history, 'size:' .. first))
    redis.call('HDEL', history, 'r:' .. first, 'size:' .. first)
    span.first = span.first + 1
  end
  local last = tostring(revision)
  local fields = {'first', span.first, 'last', last, 'bytes', span.bytes, 'size:' .. last, size, 'r:' .. last, entry}
  redis.call('HSET', history, unpack(fields, 1, entry and 10 or 8))
end

