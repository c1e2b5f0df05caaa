-- Applies one change as one revision, unless a canary runs that the writer does not know of.
--
-- Its own argument: the ID of the canary that the writer knows of, or ''.
-- Returns what apply does, or {'canary running'}.

if repeated then return repeated end
if refID ~= extra[1] and running(refID) then return {'canary running'} end
return apply()
