Customer.create!(full_name: ARGV.first)
puts Customer.order(:id).map(&:full_name)
