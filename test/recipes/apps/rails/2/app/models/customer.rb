class Customer < ActiveRecord::Base
  self.ignored_columns += ["name"]
end
