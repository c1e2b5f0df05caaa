-- Clears away a canary, also one that a write has superseded or Redis has half lost.
--
-- ARGV, after the first three: its ID.
-- Returns {'ok', version, event or ''} if it was running, or else {'canary ended'}.

requireWriter(config)
if isRetry() then return {'ok', before, ''} end
if refID ~= ARGV[4] then return {'canary ended'} end

local wasRunning, keys = running(refID), canaryKeys()
admit(writes, true)
local event = clearCanary()
if not wasRunning then return {'canary ended'} end
keepToken()
recordChange(micros, '', keys)
return {'ok', after, event}
