require "rails"
require "active_record/railtie"

module Shop
  class Application < Rails::Application
    config.root = File.expand_path("..", __dir__)
    config.eager_load = false
    config.paths["db/migrate"] << "db/post_migrate" if ENV["POST_MIGRATIONS"]
  end
end
